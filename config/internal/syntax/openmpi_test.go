package syntax

import "testing"

func FuzzOpenMPIFileYieldsOnlyWantedKeys(f *testing.F) {
	f.Add([]byte("btl \"self\nmpool = 'sm' # c\n--mca mpool.a \"b c\" -x A -mca btl self"))
	f.Add([]byte("/* a\nmpool = b */ mpool = c /* d */\n-x A=\"/*\" /* e */ --mca mpool f /*/"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := ParseOpenMPI(data, func(top string) bool { return top == "mpool" })
		for _, e := range entries {
			if e.Path[0] != "mpool" || e.Line < 1 {
				t.Errorf("got %+v", e)
			}
		}
	})
}
