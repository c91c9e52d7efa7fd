package param

import (
	"fmt"
	"testing"
)

func TestValuesReadAsPeopleWriteThem(t *testing.T) {
	const refused = "refused"
	for typ, cases := range map[Type]map[string]string{
		Size: {
			"64m": "67108864", "64 MiB": "67108864", "64MB": "67108864", "64Mi": "67108864", "1.5G": "1610612736",
			"1T": "1099511627776", "0x1000": "4096", "0x1B": "27", "4_096": "4096", "0": "0", "1e3": "1000", "12 bytes": "12",
			"0.1k": "103", "010": refused, "1.5": refused, "1,5G": refused, "-1": refused, "8192P": refused, "abc": refused,
			"": refused, "1 2": refused, "0x-1": refused, "64mm": refused,
			"0%": refused, "101%": refused, "-5%": refused, "%": refused, "5%%": refused, "5M%": refused, "05%": refused, "1e1%": refused, "2,5%": refused,
		},
		Bool: {"1": "true", "yes": "true", "On": "true", "FALSE": "false", "2": refused, "": refused},
		Int:  {"-5": "-5", "0x10": "16", "7.0": "7", "010": refused, "1.5": refused, "99999999999999999999": refused},
		Duration: {
			"0": "0s", "1m 30 S": "1m30s", "30": refused, "-1s": refused, "1 5s": refused,
			"1d": "24h0m0s", "1.5 D": "36h0m0s", "2d 3h": "51h0m0s", "1d5": refused, "-1d": refused, "1d-1h": refused, "d": refused, "106752d": refused,
		},
		List: {"a,b": "[a b]", " a, b,": "[a b]", `["a", 'b']`: "[a b]", "": "[]"},
		FileMode: {
			"0600": "-rw-------", "600": "-rw-------", "0o640": "-rw-r-----", "0440": "-r--r-----",
			"384": refused, "416": refused, "1777": refused, "0x180": refused, "": refused,
		},
	} {
		for text, want := range cases {
			value, err := Param{Type: typ}.parse(text)
			got := fmt.Sprint(value)
			if err != nil {
				got = refused
			}
			if got != want {
				t.Errorf("%v %q: got %s (%v), want %s", typ, text, got, err, want)
			}
		}
	}
}

func FuzzValueReadsBackTheSame(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "0x10", "1m30s", "a, 'b'", "0o600", "on", "1e9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for typ := String; typ <= FileMode; typ++ {
			p := Param{Type: typ}
			value, err := p.parse(text)
			if err != nil || typ == List || typ == FileMode {
				continue
			}
			if again, err := p.parse(fmt.Sprint(value)); err != nil || again != value {
				t.Errorf("%v %q is %v, which reads as %v, %v", typ, text, value, again, err)
			}
		}
	})
}

func TestAListThatWouldReadDifferentlyOnceJoinedIsRefused(t *testing.T) {
	for _, text := range []string{`" "`, `a, " b"`, `"'a'"`, `[[a], [b]]`} {
		if items, err := (Param{Type: List}).parse(text); err == nil {
			t.Errorf("%s reads as %q", text, items)
		}
	}
}

func TestAPercentageIsAShareOfTheMemory(t *testing.T) {
	const memory = 200 << 20
	for text, want := range map[string]int{
		"25%": 50 << 20, "12.5 %": 25 << 20, "100%": memory, ".5%": 1 << 20, "33.3%": 1065 << 16, "0.000001%": 64 << 10,
	} {
		if got, err := parsePercentage(text, memory); got != want || err != nil {
			t.Errorf("%s of 200 MiB: got %d (%v), want %d", text, got, err, want)
		}
	}
	if got, err := parsePercentage("25%", 0); err == nil {
		t.Errorf("25%% of an unknown amount is %d", got)
	}
}
