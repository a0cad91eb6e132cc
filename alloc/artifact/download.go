package artifact

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-getter/v2"

	"caravan/model"
)

// answerTimeout is how long a server may take to accept a connection, and again to begin its answer.
const answerTimeout = time.Minute

func (s *source) takeDownloadOptions(mode model.ArtifactMode) (err error) {
	s.format, err = archiveFormat(s.take("archive"), s.url.Path)
	if err != nil {
		return err
	}
	// A checksum in a file has to be downloaded. For any other, go-getter only parses the option.
	if !strings.HasPrefix(s.url.Query().Get("checksum"), "file:") {
		sum, err := new(getter.Client).GetChecksum(context.Background(), &getter.Request{Src: s.url.String()})
		if err == nil && sum != nil && len(sum.Value) != sum.Hash.Size() {
			err = fmt.Errorf("it has %d digits, not %d", 2*len(sum.Value), 2*sum.Hash.Size())
		}
		if err != nil {
			return fmt.Errorf("the option checksum must be md5:, sha1:, sha256: or sha512: and the hash in hex: %w", err)
		}
	}
	given := s.take("filename")
	switch {
	case mode == model.ArtifactFile || holdsMany(s.format):
		s.name = "file"
	case mode == model.ArtifactDir:
		return errors.New(`mode is "dir", but the source is a single file: leave mode out, or set the option archive`)
	default:
		s.name = cmp.Or(given, strings.TrimSuffix(filepath.Base(s.url.Path), "."+s.format))
	}
	if !filepath.IsLocal(s.name) || s.name == "." {
		return errors.New(`the source names no file: set the option filename, or mode = "file"`)
	}
	return nil
}

// download gathers an artifact from a web server.
func (f *fetch) download(ctx context.Context) error {
	if f.source.format == "" {
		return f.get(ctx, filepath.Join(f.tree(), f.source.name))
	}
	archive := filepath.Join(f.staging, "archive")
	if err := f.get(ctx, archive); err != nil {
		return err
	}
	defer os.Remove(archive)
	return f.unpack(ctx, archive)
}

// get has go-getter fetch one file and verify its checksum. Asking for a file, never a folder, also keeps it
// from following X-Terraform-Get.
func (f *fetch) get(ctx context.Context, path string) error {
	web := &transport{fetch: f, inner: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: answerTimeout}).DialContext,
		TLSClientConfig:       &tls.Config{InsecureSkipVerify: f.spec.Insecure},
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		DisableKeepAlives:     true,
		DisableCompression:    true, // or a .gz that is served as Content-Encoding would fail its checksum
	}}
	client := getter.Client{
		Getters: []getter.Getter{&getter.HttpGetter{
			Client: &http.Client{Transport: web}, DoNotCheckHeadFirst: true, XTerraformGetDisabled: true,
		}},
		Decompressors: map[string]getter.Decompressor{}, // it would unpack in /tmp
	}
	_, err := client.Get(ctx, &getter.Request{Src: f.source.url.String(), Dst: path, GetMode: getter.ModeFile, Umask: umask})
	mismatch, mismatched := errors.AsType[*getter.ChecksumError](err)
	switch {
	case err == nil:
		return nil
	case mismatched:
		return finalf("its checksum is %x, but the job expects %x", mismatch.Actual, mismatch.Expected)
	case !web.used:
		return final(err)
	default:
		return cmp.Or(web.refusal, err) // go-getter keeps only the text of some errors
	}
}

// transport adds the job's headers, and holds answers to the limit of size.
type transport struct {
	fetch   *fetch
	inner   http.RoundTripper
	used    bool
	refusal error
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.used = true
	request = request.Clone(request.Context())
	request.Header.Del("Referer") // after a redirect it holds the source's query
	// Headers often hold tokens, which are not for whichever host a redirect or a checksum names.
	if u := t.fetch.source.url; request.URL.Host == u.Host && (request.URL.Scheme == u.Scheme || u.Scheme == "http") {
		for name, value := range t.fetch.spec.Headers {
			request.Header.Set(name, value)
		}
		request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	}
	response, err := t.inner.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.refusal = t.checkResponse(response)
	if t.refusal != nil {
		response.Body.Close()
		return nil, t.refusal
	}
	response.Body = &limitedBody{response.Body, t, t.fetch.limits.Bytes}
	return response, nil
}

func (t *transport) checkResponse(response *http.Response) error {
	code := response.StatusCode
	switch {
	case code < http.StatusBadRequest && response.ContentLength > t.fetch.limits.Bytes:
		return t.fetch.tooLarge()
	case code < http.StatusBadRequest:
		return nil
	}
	err := fmt.Errorf("%s answered %d %s", response.Request.URL.Host, code, http.StatusText(code))
	// A file that is not found may be about to be published, or behind a proxy whose route is not there yet.
	if code >= http.StatusInternalServerError || code == http.StatusNotFound ||
		code == http.StatusRequestTimeout || code == http.StatusTooManyRequests {
		return err
	}
	return final(err)
}

// limitedBody fails at the limit, where go-getter's own would pass off the first part as the whole.
type limitedBody struct {
	io.ReadCloser
	transport *transport
	left      int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		b.transport.refusal = b.transport.fetch.tooLarge()
		return 0, b.transport.refusal
	}
	return n, err
}
