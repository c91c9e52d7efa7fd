package mpool

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
)

var sample = Handle{segment: 0x0807060504030201, block: 0x11, stamp: 0x2221}

// sampleText is format version 1, which programs already deployed must go on
// reading. Its checksum is zlib's CRC-32 of the first 25 bytes.
const sampleText = "mph" + "01" + "0102030405060708" + "1100000000000000" + "2122000000000000" + "30faaf9f"

func TestHandleFormatIsStable(t *testing.T) {
	if got := sample.String(); got != sampleText {
		t.Errorf("String() = %s, want %s", got, sampleText)
	}
	data, err := sample.MarshalBinary()
	if err != nil || "mph"+hex.EncodeToString(data) != sampleText {
		t.Errorf("MarshalBinary() = %x, %v, want the bytes of %s", data, err, sampleText)
	}
}

func TestAppendBinaryLeavesThePrefixOutOfTheChecksum(t *testing.T) {
	data, err := sample.AppendBinary([]byte("head"))
	rest, kept := bytes.CutPrefix(data, []byte("head"))
	var got Handle
	if err := errors.Join(err, got.UnmarshalBinary(rest)); err != nil || !kept || got != sample {
		t.Errorf("AppendBinary gave %q, which reads as %v, %v", data, got, err)
	}
}

func TestHandleTravelsInJSON(t *testing.T) {
	data, err := json.Marshal([]Handle{sample})
	if want := `["` + sampleText + `"]`; err != nil || string(data) != want {
		t.Fatalf("Marshal = %s, %v, want %s", data, err, want)
	}
	var got []Handle
	if err := json.Unmarshal(data, &got); err != nil || !slices.Equal(got, []Handle{sample}) {
		t.Errorf("Unmarshal = %v, %v, want %v", got, err, sample)
	}
}

func TestParseHandleIgnoresCaseAndSurroundingSpace(t *testing.T) {
	for _, text := range []string{sampleText, strings.ToUpper(sampleText), " \t" + sampleText + "\r\n"} {
		if got, err := ParseHandle(text); err != nil || got != sample {
			t.Errorf("ParseHandle(%q) = %v, %v, want %v", text, got, err, sample)
		}
	}
}

func TestParseHandleSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"empty", "", "is not a handle"},
		{"cut short", sampleText[:40], "send all of"},
		{"too long", sampleText + "00", "is not a handle"},
		{"huge", strings.Repeat("\x1b", 1<<20), "is not a handle"},
		{"wrong prefix", "xyz" + sampleText[3:], "is not a handle"},
		{"not hex", sampleText[:10] + "\x1b" + sampleText[11:], "not a hex digit"},
		{"changed", sampleText[:10] + "f" + sampleText[11:], "checksum"},
		{"version changed", "mph02" + sampleText[5:], "checksum"},
		{"binary", string(sample.appendBytes(nil)), "UnmarshalBinary"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := ParseHandle(c.text)
			if !errors.Is(err, ErrInvalid) || got != (Handle{}) {
				t.Fatalf("got %v, %v, want the zero Handle and ErrInvalid", got, err)
			}
			if text := err.Error(); !strings.Contains(text, c.want) || len(text) > 500 || strings.Contains(text, "\x1b") {
				t.Errorf("the error is %q, want a short, printable one with %q", text, c.want)
			}
		})
	}
}

func TestALaterVersionIsUnsupportedAtAnyLength(t *testing.T) {
	for _, version := range []byte{2, 255} {
		for _, size := range []int{9, handleBytes, handleBytes + 16} {
			later := append([]byte{version}, bytes.Repeat([]byte{7}, size-1-crc32.Size)...)
			later = binary.LittleEndian.AppendUint32(later, crc32.ChecksumIEEE(later))
			text := "mph" + hex.EncodeToString(later)
			h := sample
			for form, err := range map[string]error{
				"binary":     h.UnmarshalBinary(later),
				"text":       h.UnmarshalText([]byte(text)),
				"upper case": h.UnmarshalText([]byte(strings.ToUpper(text) + "\n")),
			} {
				if !errors.Is(err, ErrInvalid) || !errors.Is(err, errors.ErrUnsupported) || h != sample ||
					!strings.Contains(err.Error(), fmt.Sprint("version ", version)) {
					t.Errorf("version %d in %d bytes, as %s: %v", version, size, form, err)
				}
			}
		}
	}
}

func TestAGarbledHandleIsNotTakenForALaterVersion(t *testing.T) {
	var h Handle
	for name, err := range map[string]error{
		"a digit lost":    h.UnmarshalText([]byte(sampleText[:3] + sampleText[4:])),
		"with its length": h.UnmarshalBinary(sample.appendBytes([]byte{handleBytes})),
		"a blank line":    h.UnmarshalBinary([]byte("\n")),
	} {
		if !errors.Is(err, ErrInvalid) || errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnmarshalBinarySendsTextToParseHandle(t *testing.T) {
	for _, text := range []string{sampleText, strings.ToUpper(sampleText), " " + sampleText + "\n", sampleText[:handleBytes]} {
		err := new(Handle).UnmarshalBinary([]byte(text))
		if !errors.Is(err, ErrInvalid) || errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "ParseHandle") {
			t.Errorf("UnmarshalBinary(%q): %v", text, err)
		}
	}
}

func TestDamageIsRefusedAndLeavesTheHandle(t *testing.T) {
	good := sample.appendBytes(nil)
	damaged := [][]byte{nil, good[:len(good)-1], append(slices.Clone(good), 0), make([]byte, len(good)), []byte("hello")}
	for bit := range 8 * len(good) {
		data := slices.Clone(good)
		data[bit/8] ^= 1 << (bit % 8)
		damaged = append(damaged, data)
	}
	garbled := func(err error) bool { return errors.Is(err, ErrInvalid) && !errors.Is(err, errors.ErrUnsupported) }
	before := Handle{segment: 7, block: 8, stamp: 9}
	for _, data := range damaged {
		h := before
		if err := h.UnmarshalBinary(data); !garbled(err) || h != before {
			t.Errorf("UnmarshalBinary(%x) left %v, %v", data, h, err)
		}
		if err := h.UnmarshalText(hex.AppendEncode([]byte("mph"), data)); !garbled(err) || h != before {
			t.Errorf("UnmarshalText of %x left %v, %v", data, h, err)
		}
	}
}

// FuzzParseHandle checks that a parser accepts only what the encoder writes.
func FuzzParseHandle(f *testing.F) {
	f.Add([]byte(sampleText))
	f.Add([]byte(" " + strings.ToUpper(sampleText) + "\n"))
	f.Add(sample.appendBytes(nil))
	f.Add([]byte("mph"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := ParseHandle(string(data))
		if err == nil && !strings.EqualFold(h.String(), strings.TrimSpace(string(data))) || err != nil && !errors.Is(err, ErrInvalid) {
			t.Errorf("ParseHandle(%q) = %v, %v", data, h, err)
		}
		err = h.UnmarshalBinary(data)
		if err == nil && !bytes.Equal(h.appendBytes(nil), data) || err != nil && !errors.Is(err, ErrInvalid) {
			t.Errorf("UnmarshalBinary(%x) gave %v, %v", data, h, err)
		}
	})
}

func FuzzHandleRoundTrip(f *testing.F) {
	f.Add(uint64(0), uint64(0), uint64(0))
	f.Add(uint64(math.MaxUint64), uint64(1), uint64(1<<63))
	f.Fuzz(func(t *testing.T, segment, block, stamp uint64) {
		h := Handle{segment: segment, block: block, stamp: stamp}
		if got, err := ParseHandle(h.String()); err != nil || got != h {
			t.Errorf("ParseHandle(%s) = %v, %v", h, got, err)
		}
	})
}
