package wire

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAMessageWithoutTheRegionsOneDescriptorIsRefusedAndLeaksNone(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	host, plugin := os.NewFile(uintptr(pair[0]), "host"), pair[1]
	t.Cleanup(func() { _, _ = host.Close(), unix.Close(plugin) })
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	before := descriptors()
	const region1 = "\x01\x00\x00\x00\x00\x00\x00\x00"
	for _, c := range []struct {
		data   string
		rights []byte
		want   string
	}{
		{"", nil, "no descriptor"},
		{region1, nil, "0 descriptors"},
		{region1, unix.UnixRights(plugin, plugin, plugin), "descriptors in place of one"},
		{"\x02" + region1[1:], unix.UnixRights(plugin), "another region"},
		{region1 + "more", unix.UnixRights(plugin), "another region"},
	} {
		if c.data != "" {
			if err := unix.Sendmsg(plugin, []byte(c.data), c.rights, nil, 0); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := ReceiveFile(host, 1); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("message %q: got %v, want %q", c.data, err, c.want)
		}
	}
	if after := descriptors(); after != before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
}
