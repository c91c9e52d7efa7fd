package arrow

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/mcapool/mcapool/internal/testenv"
)

// This fails before arrow-go 18.7.0, whose statistics point into released batches.
func TestParquetStatisticsOutliveTheBatchesTheyCameFrom(t *testing.T) {
	mem := allocator(t, open(t, "anon", 0))
	words := arrow.NewSchema([]arrow.Field{{Name: "word", Type: arrow.BinaryTypes.String}}, nil)
	var out bytes.Buffer
	writer, err := pqarrow.NewFileWriter(words, &out,
		parquet.NewWriterProperties(parquet.WithAllocator(mem)), pqarrow.NewArrowWriterProperties(pqarrow.WithAllocator(mem)))
	testenv.Must(t, err)
	builder := array.NewRecordBuilder(mem, words)
	defer builder.Release()
	for _, word := range []string{"aaa", "zzz", "mmm", "nnn", "mmm", "nnn"} {
		builder.Field(0).(*array.StringBuilder).Append(word)
		batch := builder.NewRecordBatch()
		testenv.Must(t, writer.WriteBuffered(batch))
		batch.Release()
	}
	testenv.Must(t, writer.Close())

	reader, err := file.NewParquetReader(bytes.NewReader(out.Bytes()))
	testenv.Must(t, err)
	column, err := reader.MetaData().RowGroup(0).ColumnChunk(0)
	testenv.Must(t, err)
	statistics, err := column.Statistics()
	testenv.Must(t, err)
	if least, most := string(statistics.EncodeMin()), string(statistics.EncodeMax()); least != "aaa" || most != "zzz" {
		t.Errorf("the words range from %q to %q, want aaa to zzz", least, most)
	}
}
