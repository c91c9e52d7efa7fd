package main

import (
	"cmp"
	"fmt"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
)

func writeMachine(t table, m machine.Report) {
	t.row("RESOURCE", "THIS MACHINE")
	resource := func(name machine.Resource, facts ...string) {
		if len(facts) == 0 {
			facts = []string{"none"}
		}
		for _, s := range m.Shortages {
			if s.Resource == name {
				facts = append(facts, "! "+s.Problem, "  remedy: "+s.Remedy)
			}
		}
		for _, fact := range facts {
			t.row(name, fact)
			name = ""
		}
	}
	resource("page_size", roughly(int64(m.PageBytes)))
	if m.Linux == nil {
		return
	}

	resource(machine.Cgroup, cgroupFacts(m.Cgroup)...)

	room := m.SMDir.Path
	if m.SMDir.FreeBytes != nil {
		room += ": " + roughly(*m.SMDir.FreeBytes) + " free"
	}
	resource(machine.SMDir, room)

	limit := "unlimited"
	if m.Memlock.LimitBytes != nil {
		limit = roughly(*m.Memlock.LimitBytes)
	}
	if m.Memlock.Exempt {
		limit += ", and CAP_IPC_LOCK exempts this process"
	}
	resource(machine.Memlock, limit)

	var pages, nodes, devices []string
	for _, h := range m.HugePages {
		pages = append(pages, fmt.Sprintf("%s: %d free of %d", roughly(h.PageBytes), h.FreePages, h.TotalPages))
	}
	resource(machine.HugePages, append(pages, "transparent: "+cmp.Or(m.TransparentHugePages, "none"))...)
	for _, n := range m.NUMANodes {
		nodes = append(nodes, fmt.Sprintf("%d: %s free of %s", n.Node, roughly(n.FreeBytes), roughly(n.TotalBytes)))
	}
	resource(machine.NUMANodes, nodes...)
	for _, d := range m.RDMADevices {
		for _, p := range d.Ports {
			devices = append(devices, fmt.Sprintf("%s port %d: %s, %s", d.Name, p.Port, p.State, p.LinkLayer))
		}
	}
	resource(machine.RDMADevices, devices...)
}

func cgroupFacts(c machine.CgroupLimits) []string {
	facts := []string{cmp.Or(c.Path, "none"), "memory: unlimited"}
	if c.LimitBytes != nil && c.RoomBytes != nil {
		facts[1] = fmt.Sprintf("memory: %s, with room for %s", roughly(*c.LimitBytes), roughly(*c.RoomBytes))
	}
	if c.HighBytes != nil {
		facts = append(facts, "throttled above: "+roughly(*c.HighBytes))
	}
	if c.SwapBytes != nil {
		facts = append(facts, "swap: "+roughly(*c.SwapBytes))
	}
	return append(facts, "a size of 100%: "+roughly(c.UsableBytes))
}
