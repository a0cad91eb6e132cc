package template

import (
	"bytes"
	"maps"
	"strings"
	"text/template"

	"github.com/hashicorp/go-sockaddr"
	addresses "github.com/hashicorp/go-sockaddr/template"
)

// sockaddr evaluates one pipeline of go-sockaddr's language, which picks among the node's addresses. That is a template
// too, so it is run here, within the budget, and not by the library.
func (r *rendering) sockaddr(words ...string) (string, error) {
	pipeline := strings.Join(words, " ")
	if strings.Contains(pipeline, "}}") {
		return "", refusef("sockaddr takes one pipeline, without braces, such as GetPrivateIP")
	}
	functions := printFunctions()
	for _, more := range []template.FuncMap{addresses.SourceFuncs, addresses.SortFuncs, addresses.FilterFuncs, addresses.HelperFuncs} {
		maps.Copy(functions, more)
	}
	parsed, err := template.New("sockaddr").Funcs(r.budget.allBounded(functions)).Parse("{{" + pipeline + "}}")
	if err != nil {
		return "", err
	}
	all, err := sockaddr.GetAllInterfaces()
	if err != nil {
		return "", err
	}
	var output bytes.Buffer
	err = parsed.Execute(meteredWriter{r.budget, &output}, all)
	return output.String(), err
}
