package contract

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// The stubs come from Sluice's schema, and Sink's clients have their own. These are Sink's numbers.
func TestFieldNumbers(t *testing.T) {
	want := `RecordAddress uri=1|Document encoding=1 payload=2|Failure code=1 message=2 retryable=3|
ReadRequest operations=1|ReadOperation address=1|ReadResponse results=1|
ReadResult operation_index=1 status=2 document=3 failure=5|
WriteRequest completion_mode=1 operations=2 lua_programs=3|WriteOperation address=1 put=2 merge=3 return_document=4|
PutOperation document=1 mode=2|MergeOperation incoming_document=1 lua_program=2|LuaProgram source=1 sha256=2|
WriteResponse results=1|WriteResult operation_index=1 status=2 failure=4 document=5|
DeleteRequest completion_mode=1 operations=2|DeleteOperation address=1|DeleteResponse results=1|
DeleteResult operation_index=1 status=2 failure=3|
Command uri=1 method=2 path=3 query=4 headers=5 content_type=6 payload=7|Header name=1 values=2|
ExecuteRequest command=1|ExecuteResponse content_type=1 payload=2 success=3 status_code=4 headers=5|
QueryRequest command=1 page=2 page_size=3 sort=4 projection=5|SortField field=1 descending=2|
Projection fields=1 exclude=2|QueryResponse documents=1 has_more=2 complete=3|
CountRequest command=1|CountResponse count=1 estimated=2|
ScanRequest command=1 batch_size=2 cursor=3 projection=4|ScanResponse documents=1 next_cursor=2 complete=3|`
	got, messages := "", File_sink_proto.Messages()
	for index := range messages.Len() {
		got += string(messages.Get(index).Name())
		fields := messages.Get(index).Fields()
		for at := range fields.Len() {
			got += fmt.Sprintf(" %s=%d", fields.Get(at).Name(), fields.Get(at).Number())
		}
		got += "|"
	}
	equal(t, got, strings.ReplaceAll(want, "\n", ""))
}

// It runs alone, against a server that is short of memory.
func TestOverload(t *testing.T) {
	frames, err := drain(client.Scan(ctx, &ScanRequest{Command: &Command{Uri: *local}}))
	refused(t, err, codes.ResourceExhausted, "watermark")
	info := status.Convert(err).Details()[0].(*errdetails.ErrorInfo)
	equal(t, []any{len(frames), info.Domain, info.Reason}, "[0 sink SCAN_ADMISSION_REJECTED]")
	_, err = send(t, ctx, &WriteRequest{CompletionMode: applied, Operations: []*WriteOperation{put(*local+"/s:k", upsert, asJSON("{}"))}})
	refused(t, err, codes.ResourceExhausted, "Nothing was written")
}

// It runs alone, and prints the values of records as Sink lays them on its topics.
func TestRecords(t *testing.T) {
	print := func(kind byte, uri string, message proto.Message) {
		value := append([]byte{'S', 'N', 'K', 'Q', 2, kind}, must(proto.Marshal(message))...)
		fmt.Println("record", uri, base64.StdEncoding.EncodeToString(value))
	}
	program := &LuaProgram{Source: []byte(add), Sha256: digest(add)}
	for _, operation := range []*WriteOperation{
		put(*mongo+"/c/s:a", upsert, asBSON("n", 10)), merge(*mongo+"/c/s:a", program, asBSON("n", 1)),
		put(*mongo+"/c/s:b", create, asBSON("n", 1)), merge(*mongo+"/c/s:dead", program, asBSON("n", 5)),
	} {
		print(1, operation.Address.Uri, operation)
	}
	print(2, *mongo+"/c/s:b", &DeleteOperation{Address: &RecordAddress{Uri: *mongo + "/c/s:b"}})
}
