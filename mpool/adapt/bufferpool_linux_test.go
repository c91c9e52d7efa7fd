package adapt_test

import (
	"bytes"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
)

// startProxy puts a ReverseProxy with pool's buffers in front of backend.
func startProxy(t *testing.T, pool mpool.Mpool, backend http.HandlerFunc) *httptest.Server {
	t.Helper()
	origin := httptest.NewServer(backend)
	t.Cleanup(origin.Close)
	target, err := url.Parse(origin.URL)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = origin.Client().Transport
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.BufferPool, err = adapt.NewBufferPool(pool, 0)
	testenv.Must(t, err)
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front
}

func bodyOf(path string) []byte {
	var seed [32]byte
	copy(seed[:], path)
	body := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8(seed).Read(body)
	return body
}

func TestAProxyDeliversEveryBodyWhateverThePoolsState(t *testing.T) {
	for _, state := range []string{"roomy", "full", "finalized"} {
		t.Run(state, func(t *testing.T) {
			const size, clients = 1 << 20, 8
			pool := openAnon(t, size)
			front := startProxy(t, pool, func(w http.ResponseWriter, r *http.Request) {
				_, _ = w.Write(bodyOf(r.URL.Path))
			})
			switch state {
			case "full":
				all, err := pool.Alloc(size, 0)
				testenv.Must(t, err)
				defer func() {
					if got := stats(t, pool).Refusals; got != clients {
						t.Errorf("%d refusals were counted, want %d", got, clients)
					}
					testenv.Must(t, pool.Free(all))
				}()
			case "finalized":
				testenv.Must(t, pool.Finalize())
			}
			var requests sync.WaitGroup
			for i := range clients {
				requests.Go(func() {
					path := "/" + string(rune('a'+i))
					response, err := front.Client().Get(front.URL + path)
					if err != nil {
						t.Error(err)
						return
					}
					defer func() { _ = response.Body.Close() }()
					if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, bodyOf(path)) {
						t.Errorf("%s: got a wrong body of %d bytes (error: %v)", path, len(got), err)
					}
				})
			}
			requests.Wait()
		})
	}
}

func TestAProxyHoldsOneBufferUntilItsClientHangsUp(t *testing.T) {
	pool := openAnon(t, 0)
	front := startProxy(t, pool, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "x")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response, err := front.Client().Get(front.URL)
	testenv.Must(t, err)
	_, err = io.ReadFull(response.Body, make([]byte, 1))
	testenv.Must(t, err)
	during := stats(t, pool).LiveBytes
	testenv.Must(t, response.Body.Close())
	front.Close() // waits for the handler
	if after := stats(t, pool).LiveBytes; during != 32<<10 || after != 0 {
		t.Errorf("%d bytes were live during the response and %d after it", during, after)
	}
}

func TestABufferSizeThatCannotWorkIsRefused(t *testing.T) {
	pool := openAnon(t, 64<<10)
	for size, want := range map[int]error{-1: mpool.ErrInvalid, 1 << 40: mpool.ErrInvalid, 1 << 20: mpool.ErrTooLarge} {
		_, err := adapt.NewBufferPool(pool, size)
		testenv.WantError(t, err, want)
	}
}

func TestAPoolThatIsFullAtTheStartServesOnceItHasRoom(t *testing.T) {
	pool := openAnon(t, 64<<10)
	all, err := pool.Alloc(64<<10, 0)
	testenv.Must(t, err)
	buffers, err := adapt.NewBufferPool(pool, 1000)
	testenv.Must(t, err)
	fromHeap := buffers.Get()
	testenv.Must(t, pool.Free(all))
	fromPool := buffers.Get()
	buffers.Put(fromHeap)
	if live := stats(t, pool).LiveBytes; len(fromHeap) != 1000 || len(fromPool) != 1000 || live != 1000 {
		t.Errorf("got buffers of %d and %d bytes, with %d live", len(fromHeap), len(fromPool), live)
	}
	buffers.Put(fromPool[:0])
	if n, err := buffers.Fallbacks(), buffers.Err(); n != 1 || err != nil {
		t.Errorf("%d fallbacks were counted (error: %v), want 1", n, err)
	}
}
