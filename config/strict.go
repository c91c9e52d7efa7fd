package config

import (
	"strings"
)

// CheckAll reports every key, of any pool, that is neither declared nor among
// params. Unlike [Config.Check] it makes no allowance for the components of
// other programs, so it suits a tool that checks a file.
func (c *Config) CheckAll(params ...Param) error {
	v := currentVocabulary(params...)
	pools := c.pools(v)
	var found mistakes
	for _, e := range c.all() {
		if e.Empty || len(found) > maxChecked {
			continue
		}
		name, known := e.name, v.folded[e.name] != ""
		if e.scope == somePool {
			known = v.poolOf(e) != "" || pools[e.name] != ""
			_, name, _ = strings.Cut(e.name, "_")
		}
		if !known {
			found.add(e.origin, "unknown parameter %s%s", e.Key(), v.hint(name, nil))
		}
	}
	return found.err()
}
