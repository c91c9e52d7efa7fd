package configuration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestPluginsAndTheirHostLinkNoParser(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../mpool/plugin", "../../cmd/mpool-plugin-file", "../../cmd/mpool-plugin-memfd").Output()
	if err != nil || strings.Contains(string(out), "mcapool/config\n") {
		t.Errorf("%v: they depend on package config, among:\n%s", err, out)
	}
}

func TestAComponentLinksNoModuleButXSys(t *testing.T) {
	for _, dir := range []string{"mpool/anon", "mpool/hugepage", "mpool/rdma", "mpool/sm", "docs/examples/component/nodump"} {
		out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "../../"+dir).Output()
		others := slices.DeleteFunc(strings.Fields(string(out)), func(module string) bool { return module == "golang.org/x/sys" })
		if err != nil || len(others) > 0 {
			t.Errorf("%s links %v (%v)", dir, slices.Compact(others), err)
		}
	}
}
