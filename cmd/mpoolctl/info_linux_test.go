package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/registry"
)

func TestInfoListsEveryComponentAndParameter(t *testing.T) {
	d, err := registry.Describe(nil, "")
	must(t, err)
	r := mpoolctl(t, "info").exits(0).leavesNothing()
	r.says(`^selected +anon$`, `^anon +\d+ +yes +selected$`, `^sm +\d+ +yes +anon comes first$`, `^  allocator +string +bucket +default `)
	for _, c := range d.Components {
		for _, s := range c.Settings {
			r.says(`^  ` + regexp.QuoteMeta(s.Name) + ` .*` + regexp.QuoteMeta(s.Help))
		}
	}
}

func TestInfoGivesEachValuesOrigin(t *testing.T) {
	file := writeFile(t, "pools.yaml", []byte("pools:\n  frames:\n    components: sm\n    sm: {size: 1G}\n"))
	mpoolctl(t, "info", "--config", file, "--pool", "frames", "--mca", "pools.frames.sm.name", "a=b").exits(0).says(
		`^pool +frames$`,
		`^selected +sm$`,
		`^named pools +frames$`,
		`^anon .* left out by components`,
		`^  sm\.size +size +1G +\S+pools\.yaml:4 `,
		`^  sm\.dir .* environment MPOOL_SM_DIR `,
		`^  sm\.name +string +a=b +Set pools\.frames\.sm\.name `,
	)
}

func TestInfoSaysWhyAComponentCannotRunEvenIfItWasLeftOut(t *testing.T) {
	var out strings.Builder
	must(t, writeInfo(&out, registry.Description{Components: []registry.Candidate{
		{Name: "rdma", Unavailable: errors.New("no device"), PassedOver: "left out"},
	}}, nil))
	if want := `(?s)no candidate can run here.*\nrdma +0 +no +left out; no device\n`; !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("no match for %q in:\n%s", want, &out)
	}
}
