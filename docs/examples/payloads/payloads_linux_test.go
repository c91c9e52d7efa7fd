// These tests use the repository's internal packages: leave this file out of a copy.

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/mcapool/mcapool/docs/examples/payloads/filterpb"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const poolSize, payloadSize = 16 << 20, 6 << 20 // a payload is over gRPC's message limit

func TestMain(m *testing.M) {
	role := testenv.Role()
	if role == "" {
		os.Exit(m.Run())
	}
	open := sm.Inherit
	if role == "by name" {
		open = func() (mpool.Mpool, error) {
			return sm.Open(sm.Options{Dir: os.Args[1], Name: "payloads", AttachOnly: true})
		}
	}
	pool, err := open()
	if err != nil {
		log.Fatal(err)
	}
	serve(&faulty{upper{pool: pool}, role})
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
}

// faulty is the example's filter, with a signal at the point that its role names.
type faulty struct {
	upper
	role string
}

func (f *faulty) Apply(ctx context.Context, request *filterpb.Request) (*filterpb.Reply, error) {
	switch f.role {
	case "killed before Import":
		return nil, die()
	case "killed at work":
		in, importErr := receive(f.pool, request.GetInput())
		_, allocErr := f.pool.Alloc(len(in.Bytes()), 0)
		if err := errors.Join(importErr, allocErr); err != nil {
			return nil, err
		}
		return nil, die()
	case "killed after Transfer":
		if _, err := f.upper.Apply(ctx, request); err != nil {
			return nil, err
		}
		return nil, die()
	case "hung at work":
		if _, err := receive(f.pool, request.GetInput()); err != nil {
			return nil, err
		}
		select {}
	}
	return f.upper.Apply(ctx, request)
}

func die() error {
	if err := syscall.Kill(os.Getpid(), syscall.SIGKILL); err != nil {
		return err
	}
	select {}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openPool(t *testing.T, options sm.Options) mpool.Mpool {
	t.Helper()
	options.Size = poolSize
	pool, err := sm.Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, pool.Finalize()) })
	return pool
}

func child(t *testing.T, role string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := testenv.Child(t, role, args...)
	// A killed plugin leaves its socket, whose path must be short.
	dir, err := os.MkdirTemp("", "payloads")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	cmd.Env = append(cmd.Env, plugin.EnvUnixSocketDir+"="+dir)
	return cmd
}

func connect(t *testing.T, client *plugin.Client) filterpb.FilterClient {
	t.Helper()
	t.Cleanup(client.Kill)
	filter, err := dispense(client)
	must(t, err)
	return filter
}

func start(t *testing.T, pool mpool.Mpool, cmd *exec.Cmd) filterpb.FilterClient {
	t.Helper()
	client, err := newClient(pool, cmd)
	must(t, err)
	return connect(t, client)
}

// defaultClient leaves SkipHostEnv off.
func defaultClient(cmd *exec.Cmd, reattach *plugin.ReattachConfig) *plugin.Client {
	return plugin.NewClient(&plugin.ClientConfig{
		Cmd: cmd, Reattach: reattach, HandshakeConfig: handshake, Plugins: plugin.PluginSet{"filter": &filterPlugin{}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC}, Logger: hclog.NewNullLogger(),
	})
}

var payload = bytes.Repeat([]byte("abc"), payloadSize/3)

func filled(t *testing.T, pool mpool.Mpool) mpool.Buffer {
	t.Helper()
	in, err := pool.Alloc(len(payload), 0)
	must(t, err)
	copy(in.Bytes(), payload)
	return in
}

func roundTrip(t *testing.T, pool mpool.Mpool, filter filterpb.FilterClient) {
	t.Helper()
	in := filled(t, pool)
	out, err := apply(t.Context(), pool, filter, in)
	must(t, err)
	if !bytes.Equal(out.Bytes(), bytes.ToUpper(payload)) {
		t.Errorf("the reply has %d bytes and begins %.9q", len(out.Bytes()), out.Bytes())
	}
	must(t, errors.Join(pool.Free(in), pool.Free(out)))
}

// awaitEmpty waits until one buffer can take the whole pool.
func awaitEmpty(t *testing.T, pool mpool.Mpool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	all, err := mpool.AllocContext(ctx, pool, poolSize, 0)
	must(t, err)
	must(t, pool.Free(all))
}

func TestPayloadsTravelBothWaysAndLeaveNothing(t *testing.T) {
	pool := openPool(t, sm.Options{Backing: sm.Memfd})
	filter := start(t, pool, child(t, "sound"))
	for range 3 {
		roundTrip(t, pool, filter)
	}
	awaitEmpty(t, pool)
}

func TestAPluginKilledMidCallCostsNoMemory(t *testing.T) {
	// Only a transfer needs the time limit.
	for role, ttl := range map[string]time.Duration{"killed before Import": 0, "killed at work": 0, "killed after Transfer": time.Second} {
		t.Run(role, func(t *testing.T) {
			pool := openPool(t, sm.Options{Backing: sm.Memfd, TransitTTL: ttl})
			in, cmd := filled(t, pool), child(t, role)
			_, err := apply(t.Context(), pool, start(t, pool, cmd), in)
			if !strings.Contains(fmt.Sprint(err), "code = Unavailable") {
				t.Errorf("the call returned %v, want a broken connection", err)
			}
			if !bytes.Equal(in.Bytes(), payload) {
				t.Error("the input changed")
			}
			must(t, pool.Free(in))
			awaitEmpty(t, pool)
			roundTrip(t, pool, start(t, pool, child(t, "sound")))
		})
	}
}

func TestAnInputFreedAfterAFailedCallIsNotReusedUnderThePlugin(t *testing.T) {
	pool := openPool(t, sm.Options{Backing: sm.Memfd})
	in, cmd := filled(t, pool), child(t, "hung at work")
	filter := start(t, pool, cmd)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := apply(ctx, pool, filter, in); !strings.Contains(fmt.Sprint(err), "DeadlineExceeded") {
		t.Fatalf("the call returned %v, want a timeout", err)
	}
	must(t, pool.Free(in))
	if _, err := pool.Alloc(poolSize, 0); !errors.Is(err, mpool.ErrNoMemory) {
		t.Fatalf("allocating the whole pool returned %v while the plugin holds the input", err)
	}
	must(t, cmd.Process.Kill())
	awaitEmpty(t, pool)
}

func TestThePoolArrivesBesideOtherFilesAndTheHostsEnvironment(t *testing.T) {
	pool := openPool(t, sm.Options{Backing: sm.Memfd})
	cmd := child(t, "sound")
	cmd.ExtraFiles = []*os.File{os.Stderr}
	must(t, sm.Export(pool, cmd))
	roundTrip(t, pool, connect(t, defaultClient(cmd, nil)))
}

func TestSkipHostEnvHidesTheHostsVariablesOnlyIfEnvIsSet(t *testing.T) {
	t.Setenv("PAYLOADS_PRIVATE", "1")
	pool := openPool(t, sm.Options{Backing: sm.Memfd})
	for _, env := range [][]string{nil, {}} {
		cmd := &exec.Cmd{Env: env}
		must(t, sm.Export(pool, cmd))
		if got := slices.Contains(cmd.Env, "PAYLOADS_PRIVATE=1"); got != (env == nil) {
			t.Errorf("with Env %#v, the plugin gets the host's variable: %t", env, got)
		}
	}
}

func TestAReattachedHostMeetsItsPluginByName(t *testing.T) {
	options := sm.Options{Dir: t.TempDir(), Name: "payloads"}
	first := openPool(t, options)
	client := defaultClient(child(t, "by name", options.Dir), nil)
	roundTrip(t, first, connect(t, client))
	must(t, first.Finalize())

	reattach := *client.ReattachConfig()
	reattach.Test = true // the first client ends the process
	roundTrip(t, openPool(t, options), connect(t, defaultClient(nil, &reattach)))
}
