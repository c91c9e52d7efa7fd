package main

import (
	"io"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/registry"
)

// infoJSON is what info prints. Scripts read it, so fields are only ever added.
type infoJSON struct {
	Pool       string          `json:"pool"`
	Selected   string          `json:"selected"`
	NamedPools []string        `json:"named_pools"`
	Machine    machine.Report  `json:"machine"`
	Parameters []parameterJSON `json:"parameters"`
	Components []componentJSON `json:"components"`
}

type componentJSON struct {
	Name       string          `json:"name"`
	Help       string          `json:"help"`
	Priority   int             `json:"priority"`
	Available  bool            `json:"available"`
	Error      string          `json:"error,omitempty"`
	PassedOver string          `json:"passed_over,omitempty"`
	Parameters []parameterJSON `json:"parameters"`
}

type parameterJSON struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Value  string `json:"value"`
	Origin string `json:"origin"`
	Help   string `json:"help"`
}

func writeInfoJSON(w io.Writer, d registry.Description, pools []string, m machine.Report) error {
	info := infoJSON{d.Pool, d.Selected, append([]string{}, pools...), m, describeSettings(d.Settings), []componentJSON{}}
	for _, c := range d.Components {
		component := componentJSON{
			Name: c.Name, Help: c.Help, Priority: c.Priority, Available: c.Unavailable == nil,
			PassedOver: c.PassedOver, Parameters: describeSettings(c.Settings),
		}
		if c.Unavailable != nil {
			component.Error = c.Unavailable.Error()
		}
		info.Components = append(info.Components, component)
	}
	return writeJSON(w, info)
}

func describeSettings(settings []config.Setting) []parameterJSON {
	params := []parameterJSON{}
	for _, s := range settings {
		params = append(params, parameterJSON{s.Name, s.Type.String(), s.Value, s.Origin.String(), s.Help})
	}
	return params
}
