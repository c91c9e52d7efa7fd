package wire

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

func FuzzAcceptedParamsAreThePluginsOwnAndSurviveTheWire(f *testing.F) {
	seed, err := proto.Marshal(&pluginv1.DescribeResponse{Name: "a", Params: []*pluginv1.Param{
		{Name: "a.size", Type: "size", Default: "1M", PerPool: true},
		{Name: "a.kind", Type: "list", Default: "x", Choices: []string{"x", "y"}},
		{Name: "a.later", Type: "ratio"},
	}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		var about pluginv1.DescribeResponse
		if proto.Unmarshal(message, &about) != nil {
			return
		}
		params, err := DecodeParams(about.GetName(), about.GetParams())
		if err != nil {
			if !errors.Is(err, mpool.ErrInvalid) {
				t.Fatalf("got %v, want ErrInvalid", err)
			}
			return
		}
		for _, p := range params {
			if !strings.HasPrefix(p.Name, about.GetName()+".") {
				t.Errorf("plugin %q may declare %q", about.GetName(), p.Name)
			}
		}
		if again, err := DecodeParams(about.GetName(), EncodeParams(params)); err != nil || !reflect.DeepEqual(again, params) {
			t.Errorf("%+v came back as %+v, %v", params, again, err)
		}
	})
}

func FuzzThePluginSeesTheValueThatTheHostRead(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "-0x10", "1m30s", "a, 'b'", "0o600", "on", "", "\xff"} {
		f.Add("frames", seed)
	}
	read := func(v param.Values) []any {
		const x = "a.x"
		return []any{v.Pool(), v.IsSet(x), v.String(x), v.Bool(x), v.Int(x), v.Size(x), v.Duration(x), v.List(x), v.FileMode(x)}
	}
	f.Fuzz(func(t *testing.T, pool, text string) {
		for typ := range typeNames {
			params := []param.Param{{Name: "a.x", Type: typ}}
			host, err := DecodeSettings(&pluginv1.Settings{Pool: pool, Values: map[string][]byte{"a.x": []byte(text)}}, params)
			if err != nil {
				if !errors.Is(err, mpool.ErrInvalid) {
					t.Fatalf("got %v, want ErrInvalid", err)
				}
				continue
			}
			plugin, err := DecodeSettings(EncodeSettings(host, params), params)
			if want, got := read(host), read(plugin); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("the %v %q is %q to the host, and %q (%v) to the plugin", typ, text, want, got, err)
			}
		}
	})
}
