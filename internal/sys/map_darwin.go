package sys

// Discard returns private pages to the system and leaves them mapped. On macOS
// madvise only lowers their priority, so fresh pages are mapped over them.
func Discard(mem []byte) error { return Blank(mem) }

// AvoidHugePages has none to avoid.
func AvoidHugePages([]byte) {}

// admitMapping has no cgroup to ask.
func admitMapping(_, _, _ int) error { return nil }
