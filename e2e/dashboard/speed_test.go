package dashboard_test

import (
	"errors"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
)

// whenDrawn notes how long after the start of the navigation a table has first been painted.
const whenDrawn = `window.drawn = new Promise(resolve => new MutationObserver((_, observer) => {
	if (!document.querySelector("tbody tr")) return;
	observer.disconnect();
	requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, {childList: true, subtree: true}))`

// slowestFrame scrolls for two seconds, and returns the longest time between two frames.
const slowestFrame = `(async () => {
	let slowest = 0, last = await new Promise(requestAnimationFrame);
	for (let frame = 0; frame < 120; frame++) {
		scrollBy(0, frame < 60 ? 20 : -20);
		const now = await new Promise(requestAnimationFrame);
		[slowest, last] = [Math.max(slowest, now - last), now];
	}
	return slowest;
})()`

// BenchmarkTenThousandAllocs opens each list with an empty cache, in a cluster that has run 10,000 allocs.
func BenchmarkTenThousandAllocs(b *testing.B) {
	const count = 10_000
	n := newCluster(b).Start().Nodes[0]
	job{id: "many", batch: true, count: count, script: "true"}.submit(n)
	harness.Must(b, harness.Poll(10*time.Minute, func() error {
		summary, _, err := n.API().Jobs().Summary("many", nil)
		if err != nil {
			return err
		}
		return harness.Equal(summary.Summary["app"].Complete, count)
	}))
	p := signedIn(b, n)
	_, scriptErr := chromedp.Call(p.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: whenDrawn})
	_, cacheErr := chromedp.Call(p.ctx, network.SetCacheDisabled, network.SetCacheDisabledParams{CacheDisabled: true})
	harness.Must(b, errors.Join(scriptErr, cacheErr))

	for _, view := range []struct{ name, path string }{{"cluster", "/ui/"}, {"job", jobPath("many")}, {"allocs", "/ui/allocations"}} {
		b.Run(view.name, func(b *testing.B) {
			p.tb = b
			var total float64
			for b.Loop() {
				p.visit(view.path)
				drawn, err := evaluate[float64](p, "drawn")
				harness.Must(b, err)
				total += drawn
			}
			frame, err := evaluate[float64](p, slowestFrame)
			harness.Must(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total/float64(b.N), "ms/view")
			b.ReportMetric(frame, "ms/slowest-frame")
		})
	}
}
