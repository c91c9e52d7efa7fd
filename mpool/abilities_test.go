package mpool

import (
	"context"
	"errors"
	"testing"
)

// plain has no ability.
type plain struct{ Mpool }

// able has every ability, and answers each with its own name.
type able struct{ Mpool }

func (able) Stats() (Stats, error)           { return Stats{}, errors.New("StatsOf") }
func (able) Trim() error                     { return errors.New("Trim") }
func (able) Lookup([]byte) (Buffer, error)   { return Buffer{}, errors.New("Lookup") }
func (able) Share(Buffer) (Handle, error)    { return Handle{}, errors.New("Share") }
func (able) Transfer(Buffer) (Handle, error) { return Handle{}, errors.New("Transfer") }
func (able) Import(Handle) (Buffer, error)   { return Buffer{}, errors.New("Import") }
func (able) Locate(Buffer) (Location, error) { return Location{}, errors.New("Locate") }
func (able) AllocContext(context.Context, int, int) (Buffer, error) {
	return Buffer{}, errors.New("AllocContext")
}

type decorator struct{ Mpool }

func (d *decorator) Unwrap() Mpool { return d.Mpool }

type trimmer struct{ decorator }

func (*trimmer) Trim() error { return nil }

func errOf[T any](_ T, err error) error { return err }

func tryAbilities(ctx context.Context, p Mpool) map[string]error {
	return map[string]error{
		"StatsOf":      errOf(StatsOf(p)),
		"Trim":         Trim(p),
		"Lookup":       errOf(Lookup(p, nil)),
		"AllocContext": errOf(AllocContext(ctx, p, 1, 0)),
		"Share":        errOf(Share(p, Buffer{})),
		"Transfer":     errOf(Transfer(p, Buffer{})),
		"Import":       errOf(Import(p, Handle{})),
		"Locate":       errOf(Locate(p, Buffer{})),
	}
}

func TestAbilitiesAreFoundThroughDecorators(t *testing.T) {
	for _, p := range []Mpool{able{}, &decorator{&decorator{able{}}}} {
		for call, err := range tryAbilities(t.Context(), p) {
			if err == nil || err.Error() != call {
				t.Errorf("%s of a %T answered %v", call, p, err)
			}
		}
	}
}

func TestTheOutermostPoolWithAnAbilityAnswers(t *testing.T) {
	if err := Trim(&decorator{&trimmer{decorator{able{}}}}); err != nil {
		t.Errorf("Trim went past the decorator that has it: %v", err)
	}
}

func TestAMissingAbilityIsUnsupported(t *testing.T) {
	loop := &decorator{}
	loop.Mpool = loop
	for name, p := range map[string]Mpool{
		"a plain pool":                       plain{},
		"a decorated plain pool":             &decorator{plain{}},
		"a decorator without Unwrap":         plain{able{}},
		"a decorator of nil":                 &decorator{},
		"a decorator that unwraps to itself": loop,
	} {
		for call, err := range tryAbilities(t.Context(), p) {
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s of %s: got %v, want ErrUnsupported", call, name, err)
			}
		}
	}
}

func TestANilPoolIsInvalid(t *testing.T) {
	for call, err := range tryAbilities(t.Context(), nil) {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", call, err)
		}
	}
}
