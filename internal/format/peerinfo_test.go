package format

import (
	"strings"
	"testing"
)

func TestAnyStoredLabelIsSafeToPrint(t *testing.T) {
	for stored, want := range map[string]string{
		"größe 帧": "größe 帧", "a\x1b[2J\n\u009b\xff": "a?[2J???", strings.Repeat("é", 40): strings.Repeat("é", 31) + "?",
	} {
		var info PeerInfo
		if info.SetLabel(stored); info.Label() != want {
			t.Errorf("%q reads as %q, want %q", stored, info.Label(), want)
		}
	}
}

func TestADamagedWaitIsNotShown(t *testing.T) {
	size, _ := NameAreaSize(UnitSize)
	for _, v := range []View{{}, {Areas: Areas{Names: NewNameArea(make([]byte, size), UnitSize)}}} {
		for kind := range WaitWord(256) {
			if name, ok := v.nameOf(kind<<waitKindShift | waitIndexMask); ok {
				t.Errorf("kind %d is shown as %q", kind, name)
			}
		}
	}
}
