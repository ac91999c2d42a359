package known

import (
	"net/http"
	"reflect"
	"strings"
)

// The gRPC codes that say more of a server's health than their verdict does.
const (
	grpcInvalidArgument    = 3
	grpcNotFound           = 5
	grpcAlreadyExists      = 6
	grpcPermissionDenied   = 7
	grpcFailedPrecondition = 9
	grpcAborted            = 10
	grpcOutOfRange         = 11
	grpcUnimplemented      = 12
	grpcInternal           = 13
	grpcDataLoss           = 15
	grpcUnauthenticated    = 16
)

// GRPCAsHTTP returns 400, 409 or 500 if the outermost gRPC status in err's chain means the same, and otherwise 0.
func (c Chain) GRPCAsHTTP(err error) (status int) {
	defer func() { _ = recover() }() // the methods are not gRPC's, and status is still 0
	for ; err != nil; err = c.Next(err) {
		method := reflect.ValueOf(err).MethodByName("GRPCStatus")
		if !method.IsValid() {
			continue
		}
		switch method.Call(nil)[0].MethodByName("Code").Call(nil)[0].Uint() {
		case grpcInvalidArgument, grpcNotFound, grpcPermissionDenied, grpcFailedPrecondition, grpcOutOfRange, grpcUnimplemented, grpcUnauthenticated:
			return http.StatusBadRequest
		case grpcAlreadyExists, grpcAborted:
			return http.StatusConflict
		case grpcInternal, grpcDataLoss:
			return http.StatusInternalServerError
		}
		break
	}
	return 0
}

// grpcReplyBegun reports whether grpc-gateway passed on a gRPC server's response headers.
func (r Reply) grpcReplyBegun() bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "Grpc-Metadata-") {
			return true
		}
	}
	return false
}

// fromConnect reports whether r is an error of the Connect protocol. Its clients say so
// in the request. For any other client, connect-go shows by the encodings that it offers.
func (r Reply) fromConnect() bool {
	return r.Request != nil && first(r.Request.Header, "Connect-Protocol-Version") != "" ||
		first(r.Header, "Accept-Encoding") != "" && first(r.Header, "Content-Type") == "application/json"
}
