package transfer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"caravan/internal/bubble"
	"caravan/storage/internal/treetest"
)

// Each seed starts from an unrelated tree on the receiver. It mixes quiet rounds, after which the trees must be
// identical, with rounds during which the tree changes and rounds whose connection breaks.
func TestRandomTrees(t *testing.T) {
	seeds := 30
	if testing.Short() {
		seeds = 5
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			bubble.Test(t, func(t *testing.T) { copyRandomTree(t, seed) })
		})
	}
}

func copyRandomTree(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	tree, dir := Tree{Root: t.TempDir()}, t.TempDir()
	task := treetest.NewEditor(tree.Root, seed)
	task.Edit(60)
	treetest.NewEditor(dir, seed+1000).Edit(40)

	p := newPair(t, dir)
	for range 12 {
		task.Edit(random.IntN(15))
		if random.IntN(3) > 0 {
			awaitTick(t)
		}
		switch random.IntN(4) {
		case 0:
			p.near.breakAfter = p.near.written + 1 + random.IntN(1<<random.IntN(20))
			_, sendErr, receiveErr := p.try(t.Context(), tree, p.sender.Send)
			p.near.breakAfter = 0
			if sendErr != nil || receiveErr != nil {
				p = newPair(t, dir)
				continue
			}
		case 1:
			edited := make(chan struct{})
			go func() {
				defer close(edited)
				task.Edit(20)
			}()
			_, sendErr, receiveErr := p.try(t.Context(), tree, p.sender.Send)
			<-edited
			must(t, errors.Join(sendErr, receiveErr))
			p.round(tree)
		default:
			p.round(tree)
		}
		treetest.Same(t, tree.Root, dir)
	}

	newPair(t, dir).round(tree)
	treetest.Same(t, tree.Root, dir)
}
