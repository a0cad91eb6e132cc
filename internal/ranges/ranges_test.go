package ranges

import (
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	list, err := Parse("7, 10 - 20", 20)
	if err != nil || !slices.Equal(list, List{{7, 7}, {10, 20}}) || !list.Contains(20) || list.Contains(9) {
		t.Errorf("got %v, %v", list, err)
	}
	for _, bad := range []string{"21", "1-21", "2-1", "-1", "1-", "1-2-3", "1,", "x"} {
		if list, err := Parse(bad, 20); err == nil {
			t.Errorf("%q gave %v", bad, list)
		}
	}
}
