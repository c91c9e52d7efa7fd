package format

// checkNames states the invariants of the names, by the checker's rule for what counts.
func (c *checker) checkNames(a *NameArea) {
	c.report(a.EntriesUsed.Load() > uint64(len(a.Entry)), "the names' header counts %d entries, of %d", a.EntriesUsed.Load(), len(a.Entry))
	listed, seen := map[int]bool{0: true}, map[string]bool{}
	_, err := a.Seek(0, false, func(at Cursor) bool {
		listed[at.Node] = true
		if i, isEntry := at.Entry(); isEntry {
			name := a.NameOf(i)
			c.report(c.quiet && seen[name], "two entries are named %q", name)
			seen[name] = true
			c.checkName(a, i, name, at)
		}
		return len(c.problems) >= maxProblems
	})
	c.report(err != nil, "%v", err)
	checkNode := func(id int, link *Link) {
		w := link.Load()
		c.report(w.Owned() && c.absent(w.Peer()) && link.Load() == w, "node %d of the names belongs to peer %d, which is not attached", id, w.Peer())
		c.report(c.quiet && err == nil && w.State() == NodeLinked && !listed[id], "node %d of the names is not in their list", id)
	}
	for b := range a.Buckets() {
		checkNode(b, &a.Bucket[b])
	}
	for i := range a.Entries() {
		e := &a.Entry[i]
		checkNode(FirstEntry+i, &e.Link)
		w := e.Link.Load()
		c.report(w.State() == NodeUnused && (a.Taken.Has(i) || e.Load().State() != CellFree) && e.Link.Load() == w,
			"entry %d of the names is unused, but is marked as taken or has a hold", i)
	}
}

func (c *checker) checkName(a *NameArea, i int, name string, at Cursor) {
	e, problem := &a.Entry[i], ""
	_, rec := c.r.BlockOf(&e.Hold)
	switch loader, loading := e.Loader(); {
	case name == "" || a.Hash(name) != at.Key:
		problem = "does not have its name's key"
	case loading && c.absent(loader):
		problem = "is being loaded by a peer that is not attached"
	case loading && e.Stamp.Load() != 0:
		problem = "has a block, and is marked as being loaded"
	case e.Stamp.Load() == 0 && e.Size() == 0 && e.Load().State() == CellFree:
	case rec == nil || e.Load().State() != Written || rec.Size.Load() != uint64(e.Size()):
		problem = "names a block that it does not hold"
	default:
		c.names[e.Offset()]++
	}
	c.report(problem != "" && at.Valid() && e.Link.Load() == at.Word, "entry %d, named %q, %s", i, name, problem)
}
