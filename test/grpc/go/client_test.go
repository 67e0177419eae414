// Package contract calls a running Sluice through generated stubs, and refuses every answer that Sink's Go client
// would. test/grpc/contract.test.ts starts the servers and gives the flags.
package contract

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

var (
	target = flag.String("target", "", "host:port")
	caFile = flag.String("ca", "", "turns TLS on")
	token  = flag.String("token", "", "one with every scope")
	mongo  = flag.String("mongo", "", "sink://store/database, of a Store with no Log")
	search = flag.String("search", "", "sink://store/index")
	local  = flag.String("local", "", "sink://store/path, of an embedded Store with a Log")

	connection *grpc.ClientConn
	client     SinkClient
	ctx        = context.Background()
)

const (
	applied  = CompletionMode_COMPLETION_MODE_WAIT_UNTIL_APPLIED
	accepted = CompletionMode_COMPLETION_MODE_RETURN_AFTER_ACCEPTED
	visible  = CompletionMode_COMPLETION_MODE_WAIT_UNTIL_VISIBLE
	create   = WriteMode_WRITE_MODE_CREATE
	replace  = WriteMode_WRITE_MODE_REPLACE
	upsert   = WriteMode_WRITE_MODE_UPSERT
	add      = "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end"
)

func TestMain(m *testing.M) {
	flag.Parse()
	security := insecure.NewCredentials()
	if *caFile != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(*caFile)))
		security = credentials.NewTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12})
	}
	if *token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+*token)
	}
	connection = must(grpc.NewClient("dns:///"+*target,
		grpc.WithTransportCredentials(security),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"round_robin":{}}]}`),
		grpc.WithDefaultCallOptions(grpc.CallContentSubtype("proto"), grpc.MaxCallRecvMsgSize(64<<20))))
	client = NewSinkClient(connection)
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func demand(t *testing.T, holds bool, rule string, frame any) {
	t.Helper()
	if !holds {
		t.Fatalf("%s: %.300v", rule, frame)
	}
}

func refused(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	demand(t, status.Code(err) == code && strings.Contains(err.Error(), words), "want "+code.String()+" "+words, err)
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		demand(t, time.Now().Before(end), "waited in vain", nil)
	}
}

// bson encodes pairs of a name and a string, an int32 or a nested document.
func bson(pairs ...any) []byte {
	out := make([]byte, 4)
	for at := 0; at < len(pairs); at += 2 {
		name := pairs[at].(string) + "\x00"
		switch value := pairs[at+1].(type) {
		case string:
			out = binary.LittleEndian.AppendUint32(append(out, "\x02"+name...), uint32(len(value)+1))
			out = append(out, value+"\x00"...)
		case int:
			out = binary.LittleEndian.AppendUint32(append(out, "\x10"+name...), uint32(value))
		case []byte:
			out = append(append(out, "\x03"+name...), value...)
		case list:
			out = append(append(out, "\x04"+name...), bson("0", []byte(value))...)
		}
	}
	binary.LittleEndian.PutUint32(out, uint32(len(out)+1))
	return append(out, 0)
}

// list is an array of one document.
type list []byte

func asJSON(text string) *Document {
	return &Document{Encoding: DocumentEncoding_DOCUMENT_ENCODING_JSON, Payload: []byte(text)}
}

func asBSON(pairs ...any) *Document {
	return &Document{Encoding: DocumentEncoding_DOCUMENT_ENCODING_BSON, Payload: bson(pairs...)}
}

func digest(source string) []byte {
	sum := sha256.Sum256([]byte(source))
	return sum[:]
}

func put(uri string, mode WriteMode, document *Document) *WriteOperation {
	return &WriteOperation{Address: &RecordAddress{Uri: uri}, Action: &WriteOperation_Put{&PutOperation{Document: document, Mode: mode}}}
}

func merge(uri string, program *LuaProgram, document *Document) *WriteOperation {
	return &WriteOperation{Address: &RecordAddress{Uri: uri}, Action: &WriteOperation_Merge{&MergeOperation{IncomingDocument: document, LuaProgram: program}}}
}

func inline(source string) *LuaProgram { return &LuaProgram{Source: []byte(source)} }

func returning(operation *WriteOperation) *WriteOperation {
	operation.ReturnDocument = true
	return operation
}

func drain[Frame any](stream grpc.ServerStreamingClient[Frame], err error) (frames []*Frame, _ error) {
	for err == nil {
		var frame *Frame
		if frame, err = stream.Recv(); err == nil {
			frames = append(frames, frame)
		}
	}
	if err == io.EOF {
		err = nil
	}
	return frames, err
}

type result interface {
	GetOperationIndex() uint32
	GetFailure() *Failure
}

// inOrder demands exactly one result in each frame, and each index once.
func inOrder[Result result](t *testing.T, frames [][]Result, count int) []Result {
	t.Helper()
	equal(t, len(frames), count)
	results, seen := make([]Result, count), map[uint32]bool{}
	for _, frame := range frames {
		demand(t, len(frame) == 1, "one result a frame", frame)
		index := frame[0].GetOperationIndex()
		demand(t, int(index) < count && !seen[index], "each index once", frame)
		results[index], seen[index] = frame[0], true
	}
	return results
}

func checkFailure(t *testing.T, status fmt.Stringer, failure *Failure) {
	t.Helper()
	demand(t, !strings.HasSuffix(status.String(), "UNSPECIFIED"), "a status", status)
	demand(t, strings.HasSuffix(status.String(), "FAILED") == (failure != nil), "a failure goes with a failed status", failure)
	if failure != nil {
		size := len(failure.Message)
		demand(t, failure.Code != 0 && size > 0 && size <= 1024 && utf8.ValidString(failure.Message), "a code and a message", failure)
	}
}

func checkDocument(t *testing.T, document *Document) {
	t.Helper()
	payload := document.GetPayload()
	valid := document.GetEncoding() == DocumentEncoding_DOCUMENT_ENCODING_JSON && json.Valid(payload) && payload[0] == '{'
	if document.GetEncoding() == DocumentEncoding_DOCUMENT_ENCODING_BSON {
		valid = len(payload) >= 5 && int(binary.LittleEndian.Uint32(payload)) == len(payload) && payload[len(payload)-1] == 0
	}
	demand(t, valid, "a valid document", document)
}

func send(t *testing.T, ctx context.Context, request *WriteRequest) ([]*WriteResult, error) {
	t.Helper()
	frames, err := drain(client.Write(ctx, request))
	if err != nil {
		demand(t, len(frames) == 0, "a refused call has no results", frames)
		return nil, err
	}
	var lists [][]*WriteResult
	for _, frame := range frames {
		lists = append(lists, frame.Results)
	}
	results := inOrder(t, lists, len(request.Operations))
	for index, result := range results {
		checkFailure(t, result.Status, result.Failure)
		due := result.Status == WriteStatus_WRITE_STATUS_APPLIED && request.Operations[index].ReturnDocument
		demand(t, due == (result.Document != nil), "a document exactly when it is applied and was asked for", result)
		if due {
			checkDocument(t, result.Document)
		}
	}
	return results, nil
}

func write(t *testing.T, mode CompletionMode, operations ...*WriteOperation) []*WriteResult {
	t.Helper()
	programs := []*LuaProgram{{Source: []byte(add), Sha256: digest(add)}}
	return must(send(t, ctx, &WriteRequest{CompletionMode: mode, Operations: operations, LuaPrograms: programs}))
}

// outcomes gives each result as its status, with the code of its failure, and a "+" if that is retryable.
func outcomes(results []*WriteResult) string {
	var words []string
	for _, result := range results {
		word := strings.TrimPrefix(result.Status.String(), "WRITE_STATUS_")
		if result.Failure != nil {
			word += strings.Replace(result.Failure.Code.String(), "FAILURE_CODE_", ":", 1)
		}
		if result.Failure.GetRetryable() {
			word += "+"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func read(t *testing.T, uris ...string) []*ReadResult {
	t.Helper()
	request := &ReadRequest{}
	for _, uri := range uris {
		request.Operations = append(request.Operations, &ReadOperation{Address: &RecordAddress{Uri: uri}})
	}
	var lists [][]*ReadResult
	for _, frame := range must(drain(client.Read(ctx, request))) {
		lists = append(lists, frame.Results)
	}
	results := inOrder(t, lists, len(uris))
	for _, result := range results {
		checkFailure(t, result.Status, result.Failure)
		demand(t, (result.Status == ReadStatus_READ_STATUS_FOUND) == (result.Document != nil), "a document exactly when found", result)
		if result.Document != nil {
			checkDocument(t, result.Document)
		}
	}
	return results
}

func stored(t *testing.T, uri string) string {
	t.Helper()
	return string(read(t, uri)[0].Document.GetPayload())
}

type pageFrame interface {
	GetDocuments() []*Document
	GetComplete() bool
}

// page demands one document in each frame, and then one frame that is complete. `ends` tells what only that may have.
func page[Frame pageFrame](t *testing.T, frames []Frame, size uint32, ends func(Frame) bool) (payloads []string, last Frame) {
	t.Helper()
	demand(t, len(frames) > 0 && len(frames) <= int(size)+1, "at most a page, and an end", len(frames))
	last = frames[len(frames)-1]
	demand(t, last.GetComplete() && len(last.GetDocuments()) == 0, "a last frame with no document", last)
	for _, frame := range frames[:len(frames)-1] {
		demand(t, len(frame.GetDocuments()) == 1 && !frame.GetComplete() && !ends(frame), "one document and no more", frame)
		checkDocument(t, frame.GetDocuments()[0])
		payloads = append(payloads, string(frame.GetDocuments()[0].Payload))
	}
	return payloads, last
}

func query(t *testing.T, request *QueryRequest) ([]string, bool) {
	t.Helper()
	payloads, last := page(t, must(drain(client.Query(ctx, request))), request.PageSize, (*QueryResponse).GetHasMore)
	demand(t, !last.HasMore || len(payloads) == int(request.PageSize), "has_more needs a full page", last)
	return payloads, last.HasMore
}

func scan(t *testing.T, request *ScanRequest) ([]string, []byte) {
	t.Helper()
	hasCursor := func(frame *ScanResponse) bool { return len(frame.NextCursor) > 0 }
	payloads, last := page(t, must(drain(client.Scan(ctx, request))), request.BatchSize, hasCursor)
	demand(t, !hasCursor(last) || len(payloads) > 0 && len(last.NextCursor) <= 64<<10, "a cursor is short, and needs a document", last)
	return payloads, last.NextCursor
}
