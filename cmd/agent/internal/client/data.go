package client

import (
	"net/url"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
)

// DataQuery selects copies of data. The zero value is all those of the present namespace, without their sizes.
type DataQuery struct {
	Copy   model.CopyID
	NodeID string
	Sizes  bool
}

// Data is the read of some copies of data.
func (c *Client) Data(query DataQuery) Reader[[]wire.Data] {
	values := url.Values{"prefix": {string(query.Copy)}, "node_id": {query.NodeID}, "sizes": {strconv.FormatBool(query.Sizes)}}
	return At[[]wire.Data](c, wire.DataPath+"?"+values.Encode())
}

// Homes is the read of the data, in any namespace, that ties work to a node.
func (c *Client) Homes(nodeID string) Reader[[]wire.Data] {
	return func(q *nomad.QueryOptions) (homes []wire.Data, meta *nomad.QueryMeta, err error) {
		q.Namespace = nomad.AllNamespacesNamespace
		all, meta, err := c.Data(DataQuery{NodeID: nodeID})(q)
		if IsNotFound(err) { // an agent of release 0.1.0 knows of no data
			return nil, &nomad.QueryMeta{}, nil
		}
		for _, d := range all {
			if d.InCharge && !d.PerNode && d.State != wire.DataGivenUp && (d.Movable() || d.Kind == model.FixedData.String()) {
				homes = append(homes, d)
			}
		}
		return homes, meta, err
	}
}
