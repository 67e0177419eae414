package contract

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

var declared = &LuaProgram{Sha256: digest(add)}

func TestEachOperationHasItsOwnResult(t *testing.T) {
	uri, one := *local+"/s:own", asJSON(`{"n":1}`)
	results := write(t, applied,
		put(uri, replace, one), put(uri, create, one), put(uri, create, one),
		merge(uri, declared, one), returning(merge(uri, inline(add), one)),
		returning(merge(uri, inline("return function() error(string.rep('é', 900)) end"), one)),
		merge(uri, inline("return function() while true do end end"), one))
	equal(t, outcomes(results), "PRECONDITION_FAILED:PRECONDITION_FAILED APPLIED PRECONDITION_FAILED:PRECONDITION_FAILED "+
		"APPLIED APPLIED FAILED:INVALID_ARGUMENT FAILED:RESOURCE_EXHAUSTED")
	equal(t, string(results[4].Document.Payload), `{"n":3}`)
	reads := read(t, uri, *local+"/s:absent", "nonsense", uri, "sink://nowhere/a/s:k")
	equal(t, []ReadStatus{reads[0].Status, reads[1].Status, reads[2].Status, reads[3].Status, reads[4].Status}, []ReadStatus{1, 2, 3, 1, 3})
	equal(t, string(reads[3].Document.Payload), `{"n":3}`)
}

func TestABadOperationFailsAlone(t *testing.T) {
	uri, one := *local+"/s:alone", asJSON(`{"n":1}`)
	bad := []*WriteOperation{
		{}, {Address: &RecordAddress{Uri: uri}},
		put(*local+"/s:%61lone", upsert, one), put("sink://nowhere/a/s:k", upsert, one),
		put(uri, 0, one), put(uri, 9, one), put(uri, upsert, nil), put(uri, upsert, asJSON("[1]")), put(uri, upsert, asBSON()),
		put(*mongo+"/c/s:k", upsert, one), put(*mongo+"/c/s:k", upsert, &Document{Encoding: 2, Payload: []byte("short")}),
		merge(uri, nil, one), merge(uri, &LuaProgram{Sha256: digest("undeclared")}, one),
		merge(uri, &LuaProgram{Source: []byte(add), Sha256: digest("other")}, one),
		merge(uri, inline("return ("), one), merge(uri, inline(add+strings.Repeat(" ", 64<<10)), one),
	}
	results := write(t, applied, append(bad, merge(uri, declared, one))...)
	equal(t, outcomes(results), strings.Repeat("FAILED:INVALID_ARGUMENT ", len(bad))+"APPLIED")
	equal(t, stored(t, uri), `{"n":1}`)
	// No program outlives its call.
	later := must(send(t, ctx, &WriteRequest{CompletionMode: applied, Operations: []*WriteOperation{merge(uri, declared, one)}}))
	equal(t, outcomes(later), "FAILED:INVALID_ARGUMENT")
}

func TestABadCallChangesNothing(t *testing.T) {
	uri := *local + "/s:never"
	good := put(uri, upsert, asJSON("{}"))
	one, many := []*WriteOperation{good}, make([]*WriteOperation, 1001)
	for index := range many {
		many[index] = good
	}
	for words, request := range map[string]*WriteRequest{
		"no operations":   {CompletionMode: applied},
		"completion_mode": {Operations: one},
		"must be one of":  {CompletionMode: 7, Operations: one},
		"return_document": {CompletionMode: accepted, Operations: append(one, returning(put(uri, upsert, asJSON("{}"))))},
		"no source":       {CompletionMode: applied, Operations: one, LuaPrograms: []*LuaProgram{declared}},
		"sha256":          {CompletionMode: applied, Operations: one, LuaPrograms: []*LuaProgram{{Source: []byte(add), Sha256: []byte{1}}}},
	} {
		_, err := send(t, ctx, request)
		refused(t, err, codes.InvalidArgument, words)
	}
	_, err := send(t, ctx, &WriteRequest{CompletionMode: applied, Operations: many})
	refused(t, err, codes.ResourceExhausted, "1001 operations")
	_, err = drain(client.Read(ctx, &ReadRequest{}))
	refused(t, err, codes.InvalidArgument, "no operations")
	equal(t, stored(t, uri), "")
}

func TestAThousandOperations(t *testing.T) {
	var uris []string
	var operations []*WriteOperation
	deletes := &DeleteRequest{CompletionMode: applied}
	for index := range 1000 {
		uris = append(uris, fmt.Sprintf("%s/i:%d", *local, index%250))
		operations = append(operations, merge(uris[index], declared, asJSON(`{"n":1}`)))
		deletes.Operations = append(deletes.Operations, &DeleteOperation{Address: &RecordAddress{Uri: uris[index]}})
	}
	equal(t, strings.Count(outcomes(write(t, applied, operations...)), "APPLIED"), 1000)
	for _, result := range read(t, uris...) {
		equal(t, string(result.Document.Payload), `{"n":4}`)
	}
	deletes.Operations[7].Address.Uri = "nonsense"
	var frames [][]*DeleteResult
	for _, result := range must(client.Delete(ctx, deletes)).Results {
		checkFailure(t, result.Status, result.Failure)
		frames = append(frames, []*DeleteResult{result})
	}
	for index, result := range inOrder(t, frames, 1000) {
		equal(t, result.Status == DeleteStatus_DELETE_STATUS_APPLIED, index != 7)
	}
	equal(t, stored(t, uris[0]), "")
}

func TestAcceptedWrites(t *testing.T) {
	uri, one := *local+"/s:logged", asJSON(`{"n":1}`)
	results := write(t, accepted, merge(uri, declared, one), merge(uri, inline("error('in the chunk')"), one),
		put(uri, upsert, asJSON(`{"pad":"`+strings.Repeat("x", 1<<20)+`"}`)), put(*mongo+"/c/s:k", upsert, asBSON()))
	equal(t, outcomes(results), "ACCEPTED FAILED:INVALID_ARGUMENT FAILED:INVALID_ARGUMENT FAILED:UNAVAILABLE+")
	eventually(t, func() bool { return stored(t, uri) == `{"n":1}` })
	request := &DeleteRequest{CompletionMode: accepted, Operations: []*DeleteOperation{{Address: &RecordAddress{Uri: uri}}}}
	equal(t, must(client.Delete(ctx, request)).Results[0].Status, DeleteStatus_DELETE_STATUS_ACCEPTED)
	eventually(t, func() bool { return stored(t, uri) == "" })
}

// The server's limits.max_answer_bytes is 6 MiB.
func TestADocumentTooLargeToReturnIsNotWritten(t *testing.T) {
	uri := *local + "/s:large"
	large := asJSON(`{"pad":"` + strings.Repeat("x", 7<<20) + `"}`)
	results := write(t, applied, returning(put(uri, upsert, large)), returning(merge(uri, inline("return function(c, i) return i end"), large)))
	equal(t, outcomes(results), "FAILED:RESOURCE_EXHAUSTED FAILED:RESOURCE_EXHAUSTED")
	equal(t, stored(t, uri), "")
	fits := asJSON(`{"pad":"` + strings.Repeat("x", 5<<20) + `"}`)
	equal(t, len(write(t, applied, returning(put(uri, upsert, fits)))[0].Document.GetPayload()), len(fits.Payload))
}

func TestReturnedDocumentsOfMongoDB(t *testing.T) {
	uri := *mongo + "/returned/s:"
	results := write(t, applied,
		returning(put(uri+"a", upsert, asBSON("n", 1))), returning(put(uri+"b", create, asBSON("_id", "b", "n", 1))),
		returning(merge(uri, declared, asBSON("n", 1))), returning(merge(uri, declared, asBSON("n", 1))))
	for index, want := range [][]byte{bson("n", 1), bson("_id", "b", "n", 1), bson("n", 1), bson("_id", "", "n", 2)} {
		equal(t, results[index].Document.GetPayload(), want)
	}
	equal(t, []byte(stored(t, uri+"a")), bson("_id", "a", "n", 1))
}

func TestAnIdempotencyKey(t *testing.T) {
	keyed := metadata.AppendToOutgoingContext(ctx, "idempotency-key", strings.NewReplacer(":", "", "/", "").Replace(*local))
	uri := *local + "/s:keyed"
	adding := func(n string) *WriteRequest {
		one := asJSON(`{"n":` + n + `}`)
		return &WriteRequest{CompletionMode: applied, Operations: []*WriteOperation{merge(uri+"2", inline(add), one), returning(merge(uri, inline(add), one))}}
	}
	for range 2 {
		equal(t, string(must(send(t, keyed, adding("1")))[1].Document.GetPayload()), `{"n":1}`)
	}
	_, err := send(t, keyed, adding("2"))
	demand(t, err != nil, "another request under the key is refused", err)
	equal(t, stored(t, uri)+stored(t, uri+"2"), `{"n":1}{"n":1}`)
}

func TestHealth(t *testing.T) {
	health := grpc_health_v1.NewHealthClient(connection)
	for _, service := range []string{"", "sink.storage." + strings.Split(*mongo, "/")[2]} {
		equal(t, must(health.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})).Status, "SERVING")
	}
	_, err := health.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "sink.storage.nowhere"})
	refused(t, err, codes.NotFound, "no service")
	equal(t, must(must(health.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})).Recv()).Status, "SERVING")
}
