package contract

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
)

func onMongo(collection string, pairs ...any) *Command {
	return &Command{Uri: *mongo + "/" + collection, ContentType: "application/bson", Payload: bson(pairs...)}
}

func TestPagesOfMongoDB(t *testing.T) {
	var all []string
	for n := range 4 {
		write(t, applied, put(fmt.Sprintf("%s/pages/s:%d", *mongo, n), upsert, asBSON("n", n)))
		all = append(all, string(bson("_id", fmt.Sprint(n), "n", n)))
	}
	find := &Command{Uri: *mongo + "/pages"}
	down := []*SortField{{Field: "n", Descending: true}}
	for page, want := range [][]any{{all[3], all[2], true}, {all[3], all[2], true}, {all[1], all[0], false}} {
		found, more := query(t, &QueryRequest{Command: find, Page: uint32(page), PageSize: 2, Sort: down})
		equal(t, []any{found[0], found[1], more}, want)
	}
	equal(t, must(client.Count(ctx, &CountRequest{Command: onMongo("pages", "find", "", "filter", bson("n", bson("$gt", 0)))})).Count, 3)

	first, cursor := scan(t, &ScanRequest{Command: find, BatchSize: 3})
	rest, end := scan(t, &ScanRequest{Command: find, BatchSize: 2, Cursor: cursor})
	equal(t, []any{append(first, rest...), len(end)}, []any{all, 0})
	forged := append([]byte{}, cursor...)
	forged[len(forged)-1]++
	for _, request := range []*ScanRequest{
		{Command: find, Cursor: forged}, {Command: &Command{Uri: *mongo + "/other"}, Cursor: cursor},
		{Command: find, Cursor: cursor, Projection: &Projection{Fields: []string{"n"}}}, {Command: find, BatchSize: 1001}, {},
	} {
		_, err := drain(client.Scan(ctx, request))
		refused(t, err, codes.InvalidArgument, "")
	}
}

func TestCommandsOfMongoDB(t *testing.T) {
	index := bson("key", bson("mail", 1), "name", "mail", "unique", 1)
	made := must(client.Execute(ctx, &ExecuteRequest{Command: onMongo("unique", "createIndexes", "", "indexes", list(index))}))
	equal(t, []any{made.Success, made.ContentType}, []any{true, "application/bson"})
	write(t, applied, put(*mongo+"/unique/s:a", upsert, asBSON("mail", "m")))
	results := write(t, applied, put(*mongo+"/unique/s:b", upsert, asBSON("mail", "m")), put(*mongo+"/unique/s:c", create, asBSON("mail", "m")))
	equal(t, outcomes(results), "PRECONDITION_FAILED:PRECONDITION_FAILED PRECONDITION_FAILED:PRECONDITION_FAILED")
	// The backend's own error is an answer.
	equal(t, must(client.Execute(ctx, &ExecuteRequest{Command: onMongo("unique", "dropIndexes", "", "index", "absent")})).Success, false)
	_, err := client.Execute(ctx, &ExecuteRequest{Command: onMongo("unique", "drop", "")})
	refused(t, err, codes.InvalidArgument, "drop")
	demand(t, stored(t, *mongo+"/unique/s:a") != "", "the collection stays", nil)
}

func TestSearch(t *testing.T) {
	var operations []*WriteOperation
	for n := range 3 {
		operations = append(operations, put(fmt.Sprintf("%s/s:%d", *search, n), upsert, asJSON(fmt.Sprintf(`{"n":%d}`, n))))
	}
	equal(t, outcomes(write(t, visible, append(operations, put(*search+"/s:", upsert, asJSON("{}")))...)), "APPLIED APPLIED APPLIED FAILED:INVALID_ARGUMENT")
	command := &Command{Uri: *search, Method: "POST", Path: "/_search", ContentType: "application/json", Payload: []byte(`{"sort":["n"]}`)}
	equal(t, must(client.Count(ctx, &CountRequest{Command: command})).Count, 3)
	hits, more := query(t, &QueryRequest{Command: command, PageSize: 2})
	_, cursor := scan(t, &ScanRequest{Command: command, BatchSize: 2})
	rest, _ := scan(t, &ScanRequest{Command: command, BatchSize: 2, Cursor: cursor})
	var ids []string
	for _, text := range append(hits, rest...) {
		var hit struct {
			ID string `json:"_id"`
		}
		equal(t, json.Unmarshal([]byte(text), &hit), nil)
		ids = append(ids, hit.ID)
	}
	equal(t, []any{ids, more}, "[[0 1 2] true]")
	absent := must(client.Execute(ctx, &ExecuteRequest{Command: &Command{Uri: *search, Method: "GET", Path: "/_doc/absent"}}))
	equal(t, []any{absent.Success, absent.StatusCode}, []any{false, 404})
}

func TestStoresWithoutNativeCalls(t *testing.T) {
	_, err := client.Count(ctx, &CountRequest{Command: &Command{Uri: *local}})
	refused(t, err, codes.Unimplemented, "no native queries")
	_, err = drain(client.Query(ctx, &QueryRequest{Command: &Command{Uri: "sink://nowhere/a"}}))
	refused(t, err, codes.InvalidArgument, "nowhere")
	_, err = drain(client.Query(ctx, &QueryRequest{Command: &Command{Uri: *local, Path: strings.Repeat("x", 1<<20)}}))
	refused(t, err, codes.ResourceExhausted, "payload")
}
