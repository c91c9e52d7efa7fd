package spelling

import "testing"

func TestSlipsAreToldFromOtherNames(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"alocator", "allocator"}: true, {"alocater", "allocator"}: true, {"szie", "size"}: true, {"smm", "sm"}: true,
		{"rx", "tx"}: false, {"cuda", "rdma"}: false, {"SM-Size", "sm.size"}: false, {"", "sm"}: false,
	} {
		if got := NearMiss(pair[0], pair[1]); got != want {
			t.Errorf("NearMiss(%q, %q) = %v", pair[0], pair[1], got)
		}
	}
	if got := Nearest("annon", []string{"sm", "anon", "rdma"}); got != "anon" {
		t.Errorf("Nearest = %q, want anon", got)
	}
}
