package screen

import "strings"

// Table collects rows, and prints them in aligned columns.
type Table struct {
	screen *Screen
	header []string
	rows   [][]cell
}

type cell struct {
	text  string
	width int // without the codes for colour
}

// Table starts a table. Without a header, it suits a list of names and values.
func (s *Screen) Table(header ...string) *Table { return &Table{screen: s, header: header} }

// Row adds a row of values, formatted as by %v.
func (t *Table) Row(values ...any) *Table {
	row := make([]cell, len(values))
	for i, value := range values {
		row[i] = t.cell(value)
	}
	t.rows = append(t.rows, row)
	return t
}

// Field adds a name and its value, unless the value is empty.
func (t *Table) Field(name string, value any) *Table {
	if c := t.cell(value); c.width > 0 {
		t.rows = append(t.rows, []cell{t.cell(Faint.Paint(name)), c})
	}
	return t
}

func (t *Table) cell(value any) cell {
	return cell{
		text:  printable{value, t.screen.colour}.render("%v"),
		width: Width(printable{value, false}.render("%v")),
	}
}

// PrintOr prints the table or, if it has no rows, a sentence that says so.
func (t *Table) PrintOr(empty string) {
	if len(t.rows) == 0 {
		t.screen.Printf("%s\n", empty)
		return
	}
	t.Print()
}

// PrintUnder prints the table as a section of its own, if it has any rows.
func (t *Table) PrintUnder(title string) {
	if len(t.rows) > 0 {
		t.screen.Heading(title)
		t.Print()
	}
}

// Print prints the table. A column in which every row is empty is left out, with its header.
func (t *Table) Print() {
	var widths []int
	for _, row := range t.rows {
		for i, c := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], c.width)
		}
	}
	var b strings.Builder
	if len(t.header) > 0 {
		header := make([]cell, len(widths))
		for i, width := range widths {
			if width > 0 {
				header[i] = t.cell(Faint.Paint(t.header[i]))
				widths[i] = max(width, header[i].width)
			}
		}
		writeRow(&b, header, widths)
	}
	for _, row := range t.rows {
		writeRow(&b, row, widths)
	}
	t.screen.print(b.String())
}

func writeRow(b *strings.Builder, row []cell, widths []int) {
	const gap = 2
	owed := 0 // padding is written only before more text, so that no line ends in spaces
	for i, c := range row {
		if c.width > 0 {
			b.WriteString(strings.Repeat(" ", owed) + c.text)
			owed = 0
		}
		if widths[i] > 0 {
			owed += widths[i] - c.width + gap
		}
	}
	b.WriteByte('\n')
}
