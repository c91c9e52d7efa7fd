package exported

import (
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// An api is the exported names of some packages. Each line starts with a name as
// a program writes it, and the members of a type are listed under its aliases too.
type api struct {
	lines []string
	// names has the one name by which the lines refer to each type.
	names map[*types.TypeName]string
	// aliases maps the other names of a type to that one.
	aliases map[string]string
}

func list(packages []*types.Package) *api {
	a := &api{names: map[*types.TypeName]string{}, aliases: map[string]string{}}
	objects := map[string]types.Object{}
	for _, p := range packages {
		a.add(p.Name(), "package %q", p.Path())
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				objects[p.Name()+"."+name] = o
			}
		}
	}
	names := slices.Sorted(maps.Keys(objects))
	for _, name := range names {
		alias, isAlias := objects[name].Type().(*types.Alias)
		target, isNamed := types.Unalias(objects[name].Type()).(*types.Named)
		if !isAlias || alias.Obj() != objects[name] || !isNamed || target.TypeArgs().Len() > 0 {
			continue
		}
		// Programs know a type of an internal package only by its aliases.
		if o := target.Obj(); a.names[o] == "" && o.Pkg() != nil && strings.Contains(o.Pkg().Path()+"/", "/internal/") {
			a.names[o] = name
		}
		a.aliases[name] = a.spell(target)
	}
	for _, name := range names {
		switch o := objects[name].(type) {
		case *types.Const:
			a.add(name, "const %s = %s", a.spell(o.Type()), o.Val().ExactString())
		case *types.Var:
			a.add(name, "var %s", a.spell(o.Type()))
		case *types.Func:
			a.add(name, "%s", a.spell(o.Type()))
		case *types.TypeName:
			a.addType(name, types.Unalias(o.Type()))
		}
	}
	return a
}

func (a *api) add(name, format string, args ...any) {
	a.lines = append(a.lines, name+" "+fmt.Sprintf(format, args...))
}

func (a *api) addType(name string, t types.Type) {
	identity := a.spell(t)
	if named, ok := t.(*types.Named); ok {
		identity += a.constraints(named.TypeParams())
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		a.add(name, "type %s struct", identity)
		a.addFields(name, t, u, map[*types.Struct]bool{})
		if types.Comparable(t) {
			a.add(name, "is comparable")
		}
	case *types.Interface:
		// The methods are on one line, because a further one breaks every implementation.
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name())
		}
		a.add(name, "type %s interface{%s}", identity, strings.Join(methods, "; "))
	default:
		a.add(name, "type %s %s", identity, a.spell(u))
	}
	for kind, receiver := range map[string]types.Type{"method": t, "pointer method": types.NewPointer(t)} {
		for m := range types.NewMethodSet(receiver).Methods() {
			if m.Obj().Exported() {
				a.add(name+"."+m.Obj().Name(), "%s %s", kind, a.spell(m.Type()))
			}
		}
	}
}

// addFields adds the fields of s that a selector on t reaches, and those of what s embeds.
func (a *api) addFields(name string, t types.Type, s *types.Struct, seen map[*types.Struct]bool) {
	seen[s] = true
	for f := range s.Fields() {
		if found, path, _ := types.LookupFieldOrMethod(t, true, nil, f.Name()); found == f {
			kind := "field"
			if len(path) > 1 {
				kind = "promoted field"
			}
			a.add(name+"."+f.Name(), "%s %s", kind, a.spell(f.Type()))
		}
		inner := types.Unalias(f.Type())
		if p, ok := inner.(*types.Pointer); ok {
			inner = p.Elem()
		}
		if embedded, ok := inner.Underlying().(*types.Struct); ok && f.Embedded() && !seen[embedded] {
			a.addFields(name, t, embedded, seen)
		}
	}
}

// spell writes a type without aliases, and without the names of parameters.
func (a *api) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := a.names[t.Obj()]
		if name == "" {
			name = strings.TrimPrefix(qualifier(t.Obj().Pkg())+"."+t.Obj().Name(), ".")
		}
		for argument := range t.TypeArgs().Types() {
			name += "[" + a.spell(argument) + "]"
		}
		return name
	case *types.TypeParam:
		return fmt.Sprint("T", t.Index())
	case *types.Pointer:
		return "*" + a.spell(t.Elem())
	case *types.Slice:
		return "[]" + a.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), a.spell(t.Elem()))
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case *types.Signature:
		return strings.TrimSuffix("func"+a.constraints(t.TypeParams())+a.tuple(t.Params(), t.Variadic())+" "+a.tuple(t.Results(), false), " ()")
	default:
		return strings.ReplaceAll(types.TypeString(t, qualifier), "interface{}", "any")
	}
}

func qualifier(p *types.Package) string {
	if p == nil {
		return ""
	}
	return p.Name()
}

func (a *api) constraints(params *types.TypeParamList) (text string) {
	for p := range params.TypeParams() {
		text += "[" + a.spell(p.Constraint()) + "]"
	}
	return text
}

func (a *api) tuple(t *types.Tuple, variadic bool) string {
	var parts []string
	for v := range t.Variables() {
		parts = append(parts, a.spell(v.Type()))
	}
	if last := len(parts) - 1; variadic {
		parts[last] = "..." + parts[last][len("[]"):]
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

var qualified = regexp.MustCompile(`\w+\.\w+`)

// normal rewrites a line that was recorded before some of its types became aliases.
func (a *api) normal(line string) string {
	name, rest, _ := strings.Cut(line, " ")
	return name + " " + qualified.ReplaceAllStringFunc(rest, func(t string) string {
		if target, ok := a.aliases[t]; ok {
			return target
		}
		return t
	})
}
