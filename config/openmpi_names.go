package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

// openMPINames gives our flat name for each of Open MPI's that differs, or ""
// for one that looks like ours and means nothing here.
var openMPINames = map[string]string{
	"mpi_leave_pinned":              "mpool_leave_pinned",
	"opal_leave_pinned":             "mpool_leave_pinned",
	"mpool_sm_min_size":             "mpool_sm_size",
	"mpool_sm_allocator":            "mpool_allocator",
	"mpool_rdma_rcache_size_limit":  "mpool_cache_size",
	"mpool_grdma_rcache_size_limit": "mpool_cache_size",
	"mpool_sm_max_size":             "",
	"mpool_sm_per_peer_size":        "",
	"mpool_sm_verbose":              "",
	"mpool_rdma_print_stats":        "",
	"mpool_rdma_rcache_name":        "",
}

// openMPIOnly are Open MPI's mpool components that have no counterpart here.
var openMPIOnly = []string{"fake", "gpusm", "memkind", "rgpusm", "udreg"}

// longName matches a name that begins with its project's, which Open MPI takes too.
var longName = regexp.MustCompile(`^(?:opal_(mpool(?:_.*)?|opal_leave_pinned)|ompi_(mpi_leave_pinned))$`)

func shortName(top string) string { return longName.ReplaceAllString(top, "$1$2") }

func wantedOfOpenMPI(top string) bool {
	name := spelling.Fold(shortName(top))
	if our, known := openMPINames[name]; known {
		return our != ""
	}
	rest, prefixed := strings.CutPrefix(name, "mpool_")
	group, _, _ := strings.Cut(rest, "_")
	return ours(name) && (!prefixed || group != "base" && group != "grdma" && !slices.Contains(openMPIOnly, group))
}

// addOpenMPI puts a wanted key and its value in our words.
func (r *reader) addOpenMPI(raw syntax.Entry, at Origin) {
	raw.Path = slices.Concat([]string{shortName(raw.Path[0])}, raw.Path[1:])
	name, value := spelling.Fold(raw.Key()), strings.ToLower(raw.Text)
	if our := openMPINames[name]; our != "" {
		name, raw.Path = our, []string{our}
	}
	switch {
	case name == "mpool":
		raw.Text = fromOpenMPIList(raw.Text)
	case name == "mpool_leave_pinned":
		raw.Text = fromOpenMPIBool(raw.Text)
	case name == "mpool_allocator" && value == "basic":
		raw.Text = "bucket"
	}
	if raw.Text != "" || name == "mpool" { // an empty list undoes that of a weaker place
		r.add(raw, key{origin: at})
	}
}

// fromOpenMPIBool takes "auto", and any number but 0, for true.
func fromOpenMPIBool(text string) string {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil || strings.EqualFold(text, "auto") {
		return strconv.FormatBool(n != 0 || err != nil)
	}
	return text
}

func fromOpenMPIList(text string) string {
	list, exclude := strings.CutPrefix(text, "^")
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		switch name = strings.TrimSpace(name); {
		case spelling.Fold(name) == "grdma":
			names = append(names, "rdma")
		case !slices.Contains(openMPIOnly, spelling.Fold(name)):
			names = append(names, name)
		}
	}
	if list = strings.Join(names, ","); exclude && list != "" {
		return "^" + list
	}
	return list
}
