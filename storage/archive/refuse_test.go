package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"caravan/storage/archive"
	"caravan/storage/internal/treetest"
)

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range headers {
		header.Mode, header.Uid, header.Gid = 0o755, header.Uid+os.Geteuid(), os.Getegid()
		must(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func file(name string) tar.Header { return tar.Header{Name: name, Size: 600} }
func dir(name string) tar.Header  { return tar.Header{Name: name, Typeflag: tar.TypeDir} }
func symlink(name, to string) tar.Header {
	return tar.Header{Name: name, Linkname: to, Typeflag: tar.TypeSymlink}
}
func hardLink(name, to string) tar.Header {
	return tar.Header{Name: name, Linkname: to, Typeflag: tar.TypeLink}
}

func gzipped(t *testing.T, plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

func TestNothingIsWrittenOutside(t *testing.T) {
	parent := t.TempDir()
	outside := parent + "/outside"
	treetest.Write(t, outside+"/secret", "mine")
	before := treetest.Describe(t, outside)
	for name, test := range map[string]struct {
		members []tar.Header
		refusal string // empty if the tar is harmless
	}{
		"dots":                     {[]tar.Header{file("a/../../outside/new")}, `contains ".."`},
		"absolute":                 {[]tar.Header{file(outside + "/new")}, "absolute"},
		"through a link":           {[]tar.Header{symlink("a", outside), file("a/new")}, "through a link"},
		"folder through a link":    {[]tar.Header{symlink("a", "../outside"), dir("a/b/c")}, "through a link"},
		"link in place of folder":  {[]tar.Header{dir("a"), symlink("a", outside), file("a/new")}, "same name"},
		"link in place of the top": {[]tar.Header{symlink(".", outside)}, "same name"},
		"hard link by dots":        {[]tar.Header{hardLink("a", "../outside/secret")}, `contains ".."`},
		"absolute hard link":       {[]tar.Header{hardLink("a", outside+"/secret")}, "absolute"},
		"hard link through a link": {[]tar.Header{symlink("a", outside), hardLink("b", "a/secret")}, "not an earlier member"},
		"file in place of link":    {[]tar.Header{symlink("a", outside+"/secret"), hardLink("b", "a"), file("a"), file("b")}, ""},
		"folder in place of link":  {[]tar.Header{symlink("a", outside), dir("a"), file("a/secret")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			err := archive.Import(t.Context(), bytes.NewReader(tarOf(t, test.members...)), parent+"/"+name)
			if test.refusal == "" {
				must(t, err)
			} else {
				wantError(t, err, test.refusal)
			}
			if after := treetest.Describe(t, outside); !maps.Equal(before, after) {
				t.Errorf("outside was %v, and is %v", before, after)
			}
		})
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	// The long name needs a header of its own, so that a cut can also fall between two headers of one member.
	plain := tarOf(t, file("a"), file(strings.Repeat("b", 200)))
	for step, whole := range map[int][]byte{128: plain, 3: gzipped(t, plain)} {
		imported(t, whole)
		for length := len(whole) - step; length > 0; length -= step {
			wantError(t, archive.Import(t.Context(), bytes.NewReader(whole[:length]), t.TempDir()), "truncated")
		}
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	whole := tarOf(t, file("a"), file("b"), file("c"))
	const secondHeader = 3 * 512
	overwritten := func(input []byte, offset int, with string) []byte {
		input = slices.Clone(input)
		copy(input[offset:], with)
		return input
	}
	compressed := gzipped(t, whole)
	for cause, input := range map[string][]byte{
		"empty":                       nil,
		"not a tar":                   bytes.Repeat([]byte("text\n"), 200),
		"zstd":                        []byte("\x28\xb5\x2f\xfd and so on"),
		`damaged: after member "a"`:   overwritten(whole, secondHeader, "?"),
		"data follows its end marker": overwritten(whole, secondHeader, string(make([]byte, 1024))),
		"two tars":                    slices.Concat(whole, whole),
		"compressed tar is damaged":   overwritten(compressed, len(compressed)-8, "????"),
		"not an earlier member":       tarOf(t, hardLink("a", "b")),
		"not supported":               tarOf(t, tar.Header{Name: "a", Typeflag: 'M'}),
		"out of range":                tarOf(t, tar.Header{Name: "a", Uid: -1 << 30}),
		"folders deep":                tarOf(t, file(strings.Repeat("a/", 5000)+"a")),
		"--xattrs":                    tarOf(t, tar.Header{Name: "a", PAXRecords: map[string]string{"SCHILY.acl.access": "user:bob:r--,mask::r--"}}),
	} {
		t.Run(cause, func(t *testing.T) {
			wantError(t, archive.Import(t.Context(), bytes.NewReader(input), t.TempDir()), cause)
		})
	}
}

func TestAttributesOfOtherSystemsAreLeftOut(t *testing.T) {
	records := map[string]string{"SCHILY.xattr.com.apple.provenance": "x", "SCHILY.xattr.trusted.SGI_ACL_FILE": "x", "SCHILY.xattr.user.a": "b"}
	got := treetest.Describe(t, imported(t, tarOf(t, tar.Header{Name: "a", PAXRecords: records})))["a"]
	if !strings.Contains(got, `attributes=["user.a=b"]`) {
		t.Errorf("got %s", got)
	}
}

func TestImportRefusesAFolderThatIsNotEmpty(t *testing.T) {
	full := t.TempDir()
	treetest.Write(t, full+"/a", "mine")
	wantError(t, archive.Import(t.Context(), bytes.NewReader(tarOf(t, file("a"))), full), "not empty")
}
