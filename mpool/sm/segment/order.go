package segment

import "slices"

// LocalFirst reorders a job's processes so that those on this machine come first,
// sorted by compare, and returns how many they are. The others keep their order.
//
// Every local process gets the same head, whatever order its list was in, which
// elects the creator with no message sent: procs[0] creates, and the rest of
// procs[:local] attach. compare must tell any two processes apart.
func LocalFirst[P any](procs []P, isLocal func(P) bool, compare func(a, b P) int) (local int) {
	var remote []P
	for _, p := range procs {
		if isLocal(p) {
			procs[local] = p
			local++
		} else {
			remote = append(remote, p)
		}
	}
	copy(procs[local:], remote)
	slices.SortFunc(procs[:local], compare)
	return local
}
