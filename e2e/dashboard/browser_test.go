package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

const browserProgram = "chromium"

// tab is a browser with one page. Its test fails if the page throws, logs an error or breaks the security policy.
type tab struct {
	tb     testing.TB
	ctx    context.Context
	origin string

	mu      sync.Mutex
	pending map[network.RequestID]string // the URLs of requests to the API that are under way
	loader  cdp.LoaderID                 // of the current page
}

// openTab starts a browser, whose relative addresses are those of a node.
func openTab(tb testing.TB, n *harness.Node) *tab {
	tb.Helper()
	return openBrowser(tb, origin(n))
}

func openBrowser(tb testing.TB, origin string, more ...chromedp.ExecAllocatorOption) *tab {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.NeedProgram(tb, browserProgram)), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // Chromium's sandbox refuses root
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	p := &tab{tb: tb, ctx: ctx, origin: origin, pending: map[network.RequestID]string{}}
	var watching sync.WaitGroup
	tb.Cleanup(func() {
		closeTab()
		stopBrowser()
		watching.Wait()
	})
	harness.Must(tb, chromedp.Do(ctx))
	harness.Must(tb, chromedp.Listen(ctx, p.trackRequests))
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// The browser logs each refusal by the API, which the page shows in its own words.
			if message.Source != "network" || !strings.Contains(message.URL, "/v1/") && !strings.HasSuffix(message.URL, "/favicon.ico") {
				tb.Errorf("the console says: %s (%s)", message, message.URL)
			}
		}
	})
	return p
}

// signedIn returns a tab that shows a node's dashboard to an admin.
func signedIn(tb testing.TB, n *harness.Node) *tab {
	tb.Helper()
	p := openTab(tb, n)
	p.visit(adminLink(n))
	p.sees("h1", "Cluster")
	return p
}

func (p *tab) trackRequests(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if e.Type == network.ResourceTypeDocument {
			// A page that is left reports no end to its requests, and may send more until the next has loaded.
			clear(p.pending)
			p.loader = e.LoaderID
		} else if e.LoaderID == p.loader && strings.Contains(e.Request.URL, "/v1/") {
			p.pending[e.RequestID] = e.Request.URL
		}
	case *network.EventLoadingFinished:
		delete(p.pending, e.RequestID)
	case *network.EventLoadingFailed:
		delete(p.pending, e.RequestID)
	}
}

// holds waits until the page has this many requests under way.
func (p *tab) holds(count int) {
	p.tb.Helper()
	harness.Until(p.tb, fmt.Sprint(count, " open requests"), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.pending) != count {
			return fmt.Errorf("these are open: %v", p.pending)
		}
		return nil
	})
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	harness.Must(p.tb, chromedp.Do(ctx, steps...))
}

// visit loads an address, as if it were typed.
func (p *tab) visit(address string) {
	p.tb.Helper()
	if strings.HasPrefix(address, "/") {
		address = p.origin + address
	}
	p.do(chromedp.Navigate(address))
}

func jobPath(id string) string { return "/ui/jobs/" + url.PathEscape(id) + "@default" }

// evaluate runs JavaScript in the page. Each %s in it stands for an argument, as a literal.
func evaluate[T any](p *tab, script string, args ...string) (T, error) {
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(script, literals...), chromedp.EvalAwaitPromise))
}

func (p *tab) run(script string, args ...string) {
	p.tb.Helper()
	_, err := evaluate[chromedp.Void](p, script, args...)
	harness.Must(p.tb, err)
}

// until waits for an expression to be true.
func (p *tab) until(expression string, args ...string) {
	p.tb.Helper()
	harness.Until(p.tb, fmt.Sprint(expression, args), func() error {
		if holds, err := evaluate[bool](p, "(async () => Boolean("+expression+"))()", args...); holds || err != nil {
			return err
		}
		text, _ := evaluate[string](p, "document.body.innerText")
		return errors.New("the page says:\n" + text)
	})
}

// sees waits until the visible text of the elements that a selector picks has all the parts.
func (p *tab) sees(selector string, parts ...string) {
	p.tb.Helper()
	harness.Until(p.tb, "the text of "+selector, func() error {
		text, err := evaluate[string](p, `[...document.querySelectorAll(%s)].map(e => e.innerText).join("\n")`, selector)
		return errors.Join(err, harness.Contains(text, parts...))
	})
}

// counts waits until a selector picks this many elements.
func (p *tab) counts(selector string, count int) {
	p.tb.Helper()
	p.until("document.querySelectorAll(%s).length === Number(%s)", selector, fmt.Sprint(count))
}

// press waits for the element of a selector whose text begins so, gives it the focus, and presses Enter. So all
// that these tests do is shown to work by keyboard.
func (p *tab) press(selector, text string) {
	p.tb.Helper()
	p.until(`!document.querySelector("[aria-busy=true]") && (e => (e?.focus(), e === document.activeElement))(
		[...document.querySelectorAll(%s)].find(e => e.textContent.startsWith(%s)))`, selector, text)
	p.types("\r")
}

// searches uses the search field through its key.
func (p *tab) searches(text string) {
	p.tb.Helper()
	// Unlike a keyboard, chromedp types a character even if the page has taken its key.
	p.types("/" + kb.Backspace + text + "\r")
	p.until(`document.querySelector("h1").textContent === %s`, `Search for "`+text+`"`)
}

func (p *tab) types(keys string) {
	p.tb.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// confirms presses an action's button, then the one in its dialog, and waits for that to close.
func (p *tab) confirms(action string) {
	p.tb.Helper()
	p.press("main button", action)
	p.press("dialog[open] button", action)
	p.counts("dialog[open]", 0)
}

func decode[T any](tb testing.TB, text string) (value T) {
	tb.Helper()
	harness.Must(tb, json.Unmarshal([]byte(text), &value))
	return value
}
