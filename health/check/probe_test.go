package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"caravan/model"
)

func expect(t *testing.T, spec model.Check, target Target, status model.CheckStatus, output string) {
	t.Helper()
	if spec.Timeout == 0 {
		spec.Timeout = time.Minute
	}
	got := Probe(t.Context(), spec, target)
	if got.Status != status || !strings.Contains(got.Output, output) || len(got.Output) > maxOutput {
		t.Errorf("%+v: got %+v, want %s with %q", spec, got, status, output)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestTCP(t *testing.T) {
	listener := listen(t)
	spec, target := model.Check{Type: model.TCPCheck}, Target{Address: listener.Addr().String()}
	expect(t, spec, target, model.CheckPassing, "connected")

	// Nothing listens at the near end of a connection, and unlike a port that was just freed, nothing can begin to.
	conn, err := net.Dial("tcp", target.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	expect(t, spec, Target{Address: conn.LocalAddr().String()}, model.CheckFailing, "refused")
}

func TestHTTP(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect led to another server") }))
	defer elsewhere.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, fmt.Sprintln(r.Method, r.Host, r.URL.RawQuery, r.Header.Get("X-Key"), string(body)), http.StatusTeapot)
	})
	mux.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("é", 1<<16), http.StatusTooManyRequests)
	})
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.Handle("/moved", http.RedirectHandler("/missing", http.StatusFound))
	mux.Handle("/away", http.RedirectHandler(elsewhere.URL, http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()

	target := Target{Address: server.Listener.Addr().String()}
	get := func(path string) model.Check { return model.Check{Type: model.HTTPCheck, Path: path} }
	expect(t, get("ok"), target, model.CheckPassing, "200")
	expect(t, get("/moved"), target, model.CheckFailing, "404")
	expect(t, get("/away"), target, model.CheckPassing, "302")
	expect(t, get("/loop"), target, model.CheckFailing, "too many redirects")
	expect(t, get("/busy"), target, model.CheckFailing, "429")
	expect(t, get("/busy"), Target{Address: target.Address, Consul: true}, model.CheckWarning, "429")
	expect(t, model.Check{Type: model.HTTPCheck, Path: "/hang", Timeout: time.Millisecond}, target, model.CheckFailing, "no answer within 1ms")
	expect(t, model.Check{
		Type: model.HTTPCheck, Method: http.MethodPost, Path: "/echo?q=1", Body: "body",
		Header: map[string][]string{"host": {"web.internal"}, "x-key": {"value"}},
	}, target, model.CheckFailing, "POST web.internal q=1 value body")
}

func newTLSServer(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog, server.EnableHTTP2 = log.New(io.Discard, "", 0), true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestHTTPS(t *testing.T) {
	target := Target{Address: newTLSServer(t).Listener.Addr().String()}
	expect(t, model.Check{Type: model.HTTPCheck, TLS: true}, target, model.CheckFailing, "certificate")
	expect(t, model.Check{Type: model.HTTPCheck, TLS: true, TLSSkipVerify: true}, target, model.CheckPassing, "200")
}

// The server's kernel accepts the connection, as that of a hung task does, but the handshake gets no answer.
func TestAProbeThatGivesUpHangsUp(t *testing.T) {
	for _, spec := range []model.Check{
		{Type: model.HTTPCheck}, {Type: model.HTTPCheck, TLS: true}, {Type: model.GRPCCheck}, {Type: model.GRPCCheck, TLS: true},
	} {
		spec.Timeout = time.Minute
		listener := listen(t)
		ctx, giveUp := context.WithCancel(t.Context())
		go Probe(ctx, spec, Target{Address: listener.Addr().String()})
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		giveUp()
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(spec.Timeout))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%+v: the connection is still open", spec)
		}
		conn.Close()
	}
}

func TestGRPC(t *testing.T) {
	plainHTTP := newTLSServer(t)
	states := health.NewServer()
	states.SetServingStatus("sick", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	long := strings.Repeat("x", 300) // its length takes two bytes
	states.SetServingStatus(long, grpc_health_v1.HealthCheckResponse_SERVING)
	for tls, options := range map[bool][]grpc.ServerOption{
		false: nil, true: {grpc.Creds(credentials.NewServerTLSFromCert(&plainHTTP.TLS.Certificates[0]))},
	} {
		server, listener := grpc.NewServer(options...), listen(t)
		grpc_health_v1.RegisterHealthServer(server, states)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()

		target := Target{Address: listener.Addr().String()}
		ask := func(service string) model.Check {
			return model.Check{Type: model.GRPCCheck, GRPCService: service, TLS: tls, TLSSkipVerify: true}
		}
		expect(t, ask(""), target, model.CheckPassing, "serving")
		expect(t, ask(long), target, model.CheckPassing, "serving")
		expect(t, ask("sick"), target, model.CheckFailing, "not serving")
		expect(t, ask("other"), target, model.CheckFailing, "unknown service")
	}
	expect(t, model.Check{Type: model.GRPCCheck, TLS: true, TLSSkipVerify: true},
		Target{Address: plainHTTP.Listener.Addr().String()}, model.CheckFailing, "unexpected HTTP status code")
}

func TestScript(t *testing.T) {
	spec := model.Check{Type: model.ScriptCheck, Command: "ping", Args: []string{"db"}}
	ending := func(exit model.Exit, err error) Target {
		return Target{Exec: func(_ context.Context, argv []string, output io.Writer) (model.Exit, error) {
			fmt.Fprint(output, argv, strings.Repeat(".", 1<<16))
			return exit, err
		}}
	}
	expect(t, spec, ending(model.Exit{}, nil), model.CheckPassing, "[ping db]")
	expect(t, spec, ending(model.Exit{Code: 1}, nil), model.CheckWarning, "[ping db]")
	expect(t, spec, ending(model.Exit{Code: 2}, nil), model.CheckFailing, "[ping db]")
	expect(t, spec, ending(model.Exit{Unknown: true}, nil), model.CheckFailing, "[ping db]")
	expect(t, spec, ending(model.Exit{}, errors.New("not running")), model.CheckFailing, "not running")
}
