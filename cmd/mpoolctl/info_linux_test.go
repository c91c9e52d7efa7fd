package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/registry"
)

func TestInfoListsEveryComponentAndParameter(t *testing.T) {
	d, err := registry.Describe(nil, "")
	testenv.Must(t, err)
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
	testenv.Must(t, writeInfo(&out, registry.Description{Configured: true, Components: []registry.Candidate{
		{Name: "rdma", Unavailable: errors.New("no device"), PassedOver: "left out", LeftOut: true},
	}}, nil, machine.Report{}))
	if want := `(?s)no candidate can run here.*\nrdma +0 +no +left out; no device\n`; !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("no match for %q in:\n%s", want, &out)
	}
}

func TestInfoChecksEveryPoolUnlessOneIsNamed(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("pools:\n  good: sm\n  frames: {sm: {sise: 1M}}\n"))
	mpoolctl(t, "info", "--config", file).exits(exitFailure).says(`^selected +anon`, `pool "frames".*p.yaml:3.*did you mean sm.size`)
	mpoolctl(t, "info", "--config", file, "--pool", "GOOD").exits(0).says(`^pool +GOOD$`)
	mpoolctl(t, "info", "--config", file, "--pool", "video").exits(0).says(`^pool +video \(not configured`)
}

func TestInfoExplainsKeysAndValuesOfTheWrongShape(t *testing.T) {
	for text, want := range map[string]string{
		"mpool: {components: {sm: true}}":   "unknown parameter mpool.components.sm; the nearest is components",
		"mpool: {sm: 1G}":                   "unknown parameter mpool.sm;",
		"mpool: {frames: {components: sm}}": "as in pools.frames.components",
		"mpool: {frames: {sm: {size: 1M}}}": "as in pools.frames.sm.size",
		"mpool:\n  components: !sm\n":       `p.yaml:2: .*"!sm" as a tag`,
		"mpool: {components: [!env X]}":     `"!env" as a tag`,
		"mpool: {sm: {mode: 440}}":          `with a leading zero, since a converter turns "0670" into 440`,
		"mpool: {sm: {mode: 384}}":          `turns "0600" into 384`,
	} {
		mpoolctl(t, "info", "--config", writeFile(t, "p.yaml", []byte(text))).exits(exitFailure).says(want)
	}
	others := "app: !secret x\nmpool: {gpu: {size: 1G, priority: 3, allocator: slab}, sm: {name: !!str 1}}"
	mpoolctl(t, "info", "--config", writeFile(t, "p.yaml", []byte(others))).exits(0)
}

// scriptPlugin returns a directory with one plugin, a shell script that knows it as $D.
func scriptPlugin(t *testing.T, name, body string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.Must(t, os.Chmod(dir, 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "mpool-plugin-"+name), []byte("#!/bin/sh\nD='"+dir+"'\n"+body+"\n"), 0o700))
	return dir
}

func TestInfoPutsAPluginsStandardErrorUnderItsHeading(t *testing.T) {
	dir := scriptPlugin(t, "loud", "echo one >&2; echo two >&2; exit 1")
	mpoolctl(t, "info", "--mca", "mpool_plugin_path", dir).exits(0).says(
		`^loud .* standard error ends: \(see loud below\)$`, `^loud: .*\n  \| one\n  \| two\n  PARAMETER`)
}

func TestPoolsAreDescribedSideBySide(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("pools: {frames: anon, video: anon}"))
	for _, command := range [][]string{{"info", "--config", file}, {"config", "check", file}} {
		// No start gets as far as its mark until all three have begun.
		dir := scriptPlugin(t, "mute", `echo >>"$D/starts"; until [ $(wc -l <"$D/starts") -ge 3 ]; do sleep 0.01; done; echo >>"$D/marks"`)
		mpoolctl(t, append(command, "--mca", "mpool_plugin_path", dir)...).exits(0)
		marks, err := os.ReadFile(filepath.Join(dir, "marks"))
		testenv.Must(t, err)
		if len(marks) != 3 {
			t.Errorf("%s: %d of 3 starts met the others", command[0], len(marks))
		}
	}
}
