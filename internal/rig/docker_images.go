package rig

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
)

// ImportBusybox gives the engine an image of the host's static busybox, under any name. Each import is a
// different image. Changes are Dockerfile lines, such as `CMD ["httpd", "-f"]`.
func (d *Docker) ImportBusybox(tb testing.TB, name string, changes ...string) {
	tb.Helper()
	source := image.ImportSource{Source: busyboxLayer(tb, name), SourceName: "-"}
	answer, err := d.Client.ImageImport(tb.Context(), source, name, image.ImportOptions{Changes: changes})
	must(tb, err)
	finish(tb, answer)
}

// busyboxLayer returns a layer that no image of another name has, so that a pull has something to fetch.
func busyboxLayer(tb testing.TB, name string) *bytes.Buffer {
	tb.Helper()
	path := NeedProgram(tb, "busybox")
	program, err := os.ReadFile(path)
	must(tb, err)
	applets, err := exec.Command(path, "--list").Output()
	must(tb, err)

	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must(tb, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "image", Linkname: name}))
	must(tb, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}))
	must(tb, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}))
	must(tb, archive.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	must(tb, err)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			must(tb, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	must(tb, archive.Close())
	return &layer
}

// finish reads the engine's answer about an image to its end.
func finish(tb testing.TB, answer io.ReadCloser) {
	tb.Helper()
	defer answer.Close()
	must(tb, jsonmessage.DisplayJSONMessagesStream(answer, io.Discard, 0, false, nil))
}

// Registry is an image registry on the loopback of an engine's namespace.
type Registry struct {
	// Host is its address and port, which start the names of its images.
	Host string

	engine *Docker
	login  registry.AuthConfig
	server *child
}

// StartRegistry starts a registry that lasts until the test ends. With an empty user it asks for no login.
func (d *Docker) StartRegistry(tb testing.TB, user, password string) *Registry {
	tb.Helper()
	program, dir := NeedProgram(tb, "docker-registry"), tb.TempDir()
	free := d.Listen(tb)
	r := &Registry{Host: free.Addr().String(), engine: d, login: registry.AuthConfig{Username: user, Password: password}}
	must(tb, free.Close())

	config := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", r.Host, dir)
	if user != "" {
		logins := filepath.Join(dir, "htpasswd")
		must(tb, exec.Command(NeedProgram(tb, "htpasswd"), "-Bbc", logins, user, password).Run())
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", logins)
	}
	must(tb, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	cmd := d.Command(program, "serve", filepath.Join(dir, "config.yml"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	server, err := startChild(cmd, filepath.Join(dir, "registry.log"))
	must(tb, err)
	r.server = server
	tb.Cleanup(r.Stop)
	must(tb, server.until(tb.Context(), func() error {
		conn, err := d.DialContext(tb.Context(), "tcp", r.Host)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return r
}

// Stop ends the registry, so that its port refuses connections.
func (r *Registry) Stop() { r.server.kill() }

// Behind returns the address and port of a proxy to the registry, whose answers pass through a function.
func (r *Registry) Behind(tb testing.TB, modify func(*http.Response) error) string {
	tb.Helper()
	listener := r.engine.Listen(tb)
	proxy := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.Out.URL.Scheme, request.Out.URL.Host = "http", r.Host },
		Transport: &http.Transport{DialContext: r.engine.DialContext}, ModifyResponse: modify, FlushInterval: -1,
	}}
	go func() { _ = proxy.Serve(listener) }() // it ends with the test
	tb.Cleanup(func() { must(tb, proxy.Close()) })
	return listener.Addr().String()
}

// Listen opens a free TCP port on the loopback of the engine's namespace.
func (d *Docker) Listen(tb testing.TB) (listener net.Listener) {
	tb.Helper()
	must(tb, d.Do(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	return listener
}

// PushBusybox puts a new busybox image in the registry, and returns its full name. The engine does not keep it.
func (r *Registry) PushBusybox(tb testing.TB, name string) string {
	tb.Helper()
	name = r.Host + "/" + name
	r.engine.ImportBusybox(tb, name)
	login, err := registry.EncodeAuthConfig(r.login)
	must(tb, err)
	answer, err := r.engine.Client.ImagePush(tb.Context(), name, image.PushOptions{RegistryAuth: login})
	must(tb, err)
	finish(tb, answer)
	_, err = r.engine.Client.ImageRemove(tb.Context(), name, image.RemoveOptions{PruneChildren: true})
	must(tb, err)
	return name
}
