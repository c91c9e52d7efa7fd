package wire

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

// protocol lists what the other side depends on. The names of messages are not
// among it, so two calls that share one may each get their own.
func protocol() []string {
	service := pluginv1.File_mpool_plugin_internal_pluginv1_plugin_proto.Services().ByName("Provider")
	facts := []string{
		fmt.Sprintf("handshake %d %s=%s", Handshake.ProtocolVersion, Handshake.MagicCookieKey, Handshake.MagicCookieValue),
		fmt.Sprintf("descriptors channel=%d executable=%d", ChannelFD, ExecutableFD),
	}
	for i := range service.Methods().Len() {
		m := service.Methods().Get(i)
		facts = append(facts, fmt.Sprintf("call %s streams=%v", m.FullName(), m.IsStreamingClient() || m.IsStreamingServer()))
		facts = append(facts, fieldsOf(string(m.Name())+" request", m.Input())...)
		facts = append(facts, fieldsOf(string(m.Name())+" response", m.Output())...)
	}
	for _, k := range kinds {
		facts = append(facts, fmt.Sprintf("refusal %v %s", k.code, kindNames[k.err]))
	}
	for t := param.Type(0); !strings.HasPrefix(t.String(), "Type("); t++ {
		facts = append(facts, fmt.Sprintf("type %d %s", t, EncodeParams([]param.Param{{Type: t}})[0].GetType()))
	}
	for bit := range 32 {
		if access, err := DecodeAccess(1 << bit); err == nil {
			facts = append(facts, fmt.Sprintf("access %d %v", 1<<bit, access))
		}
	}
	return facts
}

var kindNames = map[error]string{
	mpool.ErrNoMemory: "ErrNoMemory", mpool.ErrTooLarge: "ErrTooLarge", mpool.ErrUnavailable: "ErrUnavailable", mpool.ErrInvalid: "ErrInvalid",
	mpool.ErrCorrupt: "ErrCorrupt", mpool.ErrStale: "ErrStale", errors.ErrUnsupported: "ErrUnsupported",
}

func fieldsOf(path string, message protoreflect.MessageDescriptor) (facts []string) {
	for i := range message.Fields().Len() {
		f := message.Fields().Get(i)
		name := fmt.Sprintf("%s.%s", path, f.Name())
		facts = append(facts, fmt.Sprintf("%s = %d %v %v", name, f.Number(), f.Cardinality(), f.Kind()))
		if f.Message() != nil {
			facts = append(facts, fieldsOf(name, f.Message())...)
		}
	}
	return facts
}

func TestTheProtocolOnlyGrows(t *testing.T) {
	const record = "testdata/v1.txt"
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	released, current := strings.Split(strings.TrimSpace(string(text)), "\n"), protocol()
	for _, fact := range released {
		if !slices.Contains(current, fact) {
			t.Errorf("released plugins and hosts depend on this, so restore it: %s", fact)
		}
	}
	for _, fact := range current {
		if !slices.Contains(released, fact) {
			t.Errorf("if this is an addition, append it to %s: %s", record, fact)
		}
	}
}

func TestTheGeneratedCodeHasTheFieldsOfTheProtoFile(t *testing.T) {
	text, err := os.ReadFile("../pluginv1/plugin.proto")
	if err != nil {
		t.Fatal(err)
	}
	written := regexp.MustCompile(`(?m)^  \w.* = \d+;`).FindAllString(string(text), -1)
	var generated []string
	messages := pluginv1.File_mpool_plugin_internal_pluginv1_plugin_proto.Messages()
	for i := range messages.Len() {
		for j := range messages.Get(i).Fields().Len() {
			f := messages.Get(i).Fields().Get(j)
			generated = append(generated, fmt.Sprintf("  %s %s = %d;", spelt(f), f.Name(), f.Number()))
		}
	}
	if !slices.Equal(written, generated) {
		t.Errorf("run make proto: plugin.proto has\n%q\nand the code has\n%q", written, generated)
	}
}

func spelt(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	switch {
	case f.IsMap():
		return fmt.Sprintf("map<%s, %s>", spelt(f.MapKey()), spelt(f.MapValue()))
	case f.Message() != nil:
		name = string(f.Message().Name())
	}
	if f.IsList() {
		return "repeated " + name
	}
	return name
}

func TestAValueHasOneSpellingOnTheWire(t *testing.T) {
	for _, c := range []struct {
		t             param.Type
		written, sent string
	}{
		{param.String, " a b", " a b"}, {param.Bool, "Yes", "true"}, {param.Int, "-0x10", "-16"}, {param.Size, "1.5 KiB", "1536"},
		{param.Duration, "1m 1s", "61000000000ns"}, {param.List, `["a", 'b']`, "a,b"}, {param.FileMode, "0o40", "0040"},
	} {
		params := []param.Param{{Name: "a.x", Type: c.t}, {Name: "a.unset", Default: "1"}}
		v, err := DecodeSettings(&pluginv1.Settings{Values: map[string][]byte{"a.x": []byte(c.written)}}, params)
		if sent := EncodeSettings(v, params).GetValues(); err != nil || len(sent) != 1 || string(sent["a.x"]) != c.sent {
			t.Errorf("the %v %q is sent as %q (%v), want %q", c.t, c.written, sent, err, c.sent)
		}
	}
}

func TestALongRefusalIsShortenedAndKeepsItsKind(t *testing.T) {
	err := Status(fmt.Errorf("%w: %s", mpool.ErrNoMemory, strings.Repeat("é", 1<<20)))
	if n := len(status.Convert(err).Message()); n > maxRefusal+len("...") || !errors.Is(Kind(err), mpool.ErrNoMemory) {
		t.Errorf("got %v with %d bytes", Kind(err), n)
	}
}
