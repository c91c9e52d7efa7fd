package mpool

import "testing"

func TestAccessIsSpeltAsInAConfigFile(t *testing.T) {
	for access, want := range map[Access]string{
		0:                          "local_read",
		LocalWrite:                 "local_write",
		RemoteRead | LocalWrite:    "local_write,remote_read",
		RemoteWrite | RemoteAtomic: "remote_write,remote_atomic",
		RemoteRead | 0x30:          "remote_read,0x30",
	} {
		if got := access.String(); got != want {
			t.Errorf("Access(%d) is %q, want %q", uint32(access), got, want)
		}
	}
}

func TestZeroRegistrationHasNoKeys(t *testing.T) {
	var r Registration
	if r.Addr() != 0 || r.Len() != 0 || r.LKey() != 0 || r.RKey() != 0 || r.Native() != nil {
		t.Errorf("got %#x, %d, %d, %d, %v, want zeros", r.Addr(), r.Len(), r.LKey(), r.RKey(), r.Native())
	}
}
