package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"google.golang.org/grpc"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

// server puts a Plugin behind the protocol.
type server struct {
	pluginv1.UnimplementedProviderServer
	plugin  Plugin
	channel *net.UnixConn
	stderr  *os.File
	restore sync.Once

	// providerMu is read-locked by the calls that use the provider, so that none overlaps its Close.
	providerMu sync.RWMutex
	provider   Provider // nil before Open and after Close
	opened     bool

	mu      sync.Mutex
	regions map[uint64]*served
}

// served is a region that the host has. The host makes one call about it at a time.
type served struct {
	Region
	mem    []byte // mapped while it is pinned
	pinned base.Pinned
}

func (s *server) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	// go-plugin sends stdout and stderr through gRPC, which loses a crashing plugin's last output.
	s.restore.Do(func() { os.Stdout, os.Stderr = s.stderr, s.stderr })
	// Any call may have the provider open a file.
	if err := sys.ReserveStdio(); err != nil {
		return nil, wire.Status(err)
	}
	response, err := handle(ctx, request)
	return response, wire.Status(withRemedy(err))
}

func (s *server) Describe(context.Context, *pluginv1.DescribeRequest) (*pluginv1.DescribeResponse, error) {
	p := s.plugin
	return &pluginv1.DescribeResponse{Name: p.Name, Help: p.Help, Priority: int64(p.Priority), Params: wire.EncodeParams(p.Params)}, nil
}

func (s *server) Check(_ context.Context, settings *pluginv1.Settings) (*pluginv1.Empty, error) {
	// Open reports a bad value, so that the next candidate does not hide the mistake.
	if v, bad := wire.DecodeSettings(settings, s.plugin.Params); bad == nil {
		return &pluginv1.Empty{}, s.available(v)
	}
	return &pluginv1.Empty{}, nil
}

func (s *server) available(v param.Values) error {
	if s.plugin.Available == nil {
		return nil
	}
	return s.plugin.Available(v)
}

func (s *server) Open(_ context.Context, settings *pluginv1.Settings) (*pluginv1.OpenResponse, error) {
	s.providerMu.Lock()
	defer s.providerMu.Unlock()
	if s.opened {
		return nil, fmt.Errorf("%w: a process serves one pool", mpool.ErrInvalid)
	}
	s.opened = true
	v, err := wire.DecodeSettings(settings, s.plugin.Params)
	if err == nil {
		err = s.available(v)
	}
	if err != nil {
		return nil, err
	}
	provider, err := s.plugin.Open(v)
	if err != nil {
		return nil, err
	}
	if provider == nil {
		return nil, errors.New("its Open returned neither a provider nor an error")
	}
	s.provider = provider
	response := &pluginv1.OpenResponse{}
	_, response.Pins = provider.(base.Registrar)
	if sizer, ok := provider.(interface{ PageSize() int }); ok {
		response.PageSize = int64(sizer.PageSize())
	}
	if limited, ok := provider.(interface{ Capacity() (int, string) }); ok {
		bytes, parameter := limited.Capacity()
		response.Capacity, response.CapacityParameter = int64(bytes), parameter
	}
	return response, nil
}

var errNotOpen = fmt.Errorf("%w: the provider is not open", mpool.ErrUnavailable)

func (s *server) Map(_ context.Context, request *pluginv1.MapRequest) (*pluginv1.MapResponse, error) {
	s.providerMu.RLock()
	defer s.providerMu.RUnlock()
	if s.provider == nil {
		return nil, errNotOpen
	}
	r, err := s.provider.Map(int(request.GetSize()))
	if err != nil {
		return nil, classify(err)
	}
	if r.File == nil {
		return nil, errors.New("its Map returned neither a file nor an error")
	}
	r.Size = int(request.GetSize())
	if err := wire.SendFile(s.channel, request.GetRegion(), r.File); err != nil {
		return nil, errors.Join(fmt.Errorf("sending the descriptor of its file: %w", err), s.provider.Unmap(r))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.regions[request.GetRegion()] = &served{Region: r}
	return &pluginv1.MapResponse{Offset: r.Offset}, nil
}

func (s *server) withRegion(id uint64, f func(*served) error) error {
	s.providerMu.RLock()
	defer s.providerMu.RUnlock()
	s.mu.Lock()
	r := s.regions[id]
	s.mu.Unlock()
	switch {
	case s.provider == nil:
		return errNotOpen
	case r == nil:
		return fmt.Errorf("%w: there is no region %d", mpool.ErrStale, id)
	}
	return f(r)
}

func (s *server) Unmap(_ context.Context, request *pluginv1.RegionRequest) (*pluginv1.Empty, error) {
	return &pluginv1.Empty{}, s.withRegion(request.GetRegion(), func(r *served) error {
		s.mu.Lock()
		delete(s.regions, request.GetRegion())
		s.mu.Unlock()
		return s.provider.Unmap(r.Region)
	})
}

func (s *server) Pin(_ context.Context, request *pluginv1.PinRequest) (*pluginv1.PinResponse, error) {
	response := &pluginv1.PinResponse{}
	return response, s.withRegion(request.GetRegion(), func(r *served) error {
		registrar, ok := s.provider.(base.Registrar)
		size := int(request.GetSize())
		if !ok || r.mem != nil || size <= 0 || size > r.Size {
			return fmt.Errorf("%w: %d bytes of region %d cannot be pinned", mpool.ErrInvalid, size, request.GetRegion())
		}
		access, err := wire.DecodeAccess(request.GetAccess())
		if err != nil {
			return err
		}
		mem, err := sys.MapShared(int(r.File.Fd()), r.Offset, r.Size, sys.PageSize)
		if err != nil {
			return err
		}
		if err = sys.AdmitPin(mem[:size]); err == nil {
			r.pinned, err = registrar.Pin(mem[:size], access)
		}
		if err != nil {
			return errors.Join(classify(err), sys.Unmap(mem))
		}
		r.mem, r.pinned.Bytes = mem, mem[:size]
		response.Lkey, response.Rkey = r.pinned.LKey, r.pinned.RKey
		return nil
	})
}

func (s *server) Unpin(_ context.Context, request *pluginv1.RegionRequest) (*pluginv1.Empty, error) {
	return &pluginv1.Empty{}, s.withRegion(request.GetRegion(), s.unpin)
}

func (s *server) unpin(r *served) error {
	if r.mem == nil {
		return nil
	}
	if err := s.provider.(base.Registrar).Unpin(r.pinned); err != nil {
		return err
	}
	mem := r.mem
	r.mem = nil
	return sys.Unmap(mem)
}

func (s *server) Close(context.Context, *pluginv1.Empty) (*pluginv1.Empty, error) {
	return &pluginv1.Empty{}, s.close()
}

// close ends the pins that a dead host left, and then the provider. It unmaps
// nothing, since leaked buffers may be in those regions.
func (s *server) close() error {
	s.providerMu.Lock()
	defer s.providerMu.Unlock()
	var errs []error
	for _, r := range s.regions {
		errs = append(errs, s.unpin(r))
	}
	if closer, ok := s.provider.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	s.provider, s.regions, s.opened = nil, nil, true
	return errors.Join(errs...)
}
