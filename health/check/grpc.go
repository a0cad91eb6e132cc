package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"

	"caravan/model"
)

// probeGRPC calls grpc.health.v1.Health/Check. Its two messages have one field each, so they are spelt out here
// rather than sent through a gRPC client.
func probeGRPC(ctx context.Context, spec model.Check, target Target) (Outcome, error) {
	request, err := newRequest(ctx, spec, target, http.MethodPost, "/grpc.health.v1.Health/Check", healthRequest(spec.GRPCService))
	if err != nil {
		return Outcome{}, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")

	transport := newTransport(ctx, spec)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return Outcome{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxOutput))
	if err != nil {
		return Outcome{}, err
	}

	// A call that fails at once has its status among the headers.
	field := func(name string) string { return cmp.Or(reply.Trailer.Get(name), reply.Header.Get(name)) }
	const frameHeader = 5
	serving := []byte{0x08, 0x01} // field 1, a varint: SERVING
	switch status := field("Grpc-Status"); {
	case status == "":
		return Outcome{}, fmt.Errorf("the reply is not gRPC: %s", reply.Status)
	case status != "0":
		return Outcome{}, fmt.Errorf("gRPC status %s: %s", status, field("Grpc-Message"))
	case len(body) < frameHeader || !bytes.HasPrefix(body[frameHeader:], serving):
		return Outcome{Status: model.CheckFailing, Output: "not serving"}, nil
	default:
		return Outcome{Status: model.CheckPassing, Output: "serving"}, nil
	}
}

// healthRequest returns an uncompressed frame with a message whose field 1 is the service's name.
func healthRequest(service string) string {
	message := append(binary.AppendUvarint([]byte{0x0a}, uint64(len(service))), service...)
	return string(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
}
