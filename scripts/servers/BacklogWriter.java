import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Writes transactions with Kafka's own producer. backlog-writer.ts is its client, and states the protocol. */
public class BacklogWriter {
  private record Transaction(KafkaProducer<byte[], byte[]> producer, AtomicLongArray ends) {}

  /** By topic. */
  private static final Map<String, Transaction> OPEN = new HashMap<>();

  private static Transaction begin(String topic, Properties properties) {
    var producer = new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
    producer.initTransactions();
    producer.beginTransaction();
    return new Transaction(producer, new AtomicLongArray(producer.partitionsFor(topic).size()));
  }

  private static byte[] field(ByteBuffer records) {
    int length = records.getInt();
    if (length < 0) return null;
    var bytes = new byte[length];
    records.get(bytes);
    return bytes;
  }

  /** A record that fails makes the commit fail. */
  private static void send(String topic, Transaction transaction, ByteBuffer records) {
    while (records.hasRemaining()) {
      int partition = records.getInt();
      long time = (long) records.getDouble();
      var record = new ProducerRecord<>(
          topic, partition < 0 ? null : partition, time < 0 ? null : time, field(records), field(records));
      for (int headers = records.getInt(); headers > 0; headers--) {
        record.headers().add(new String(field(records), StandardCharsets.UTF_8), field(records));
      }
      transaction.producer.send(record, (written, error) -> {
        if (error == null) transaction.ends.set(written.partition(), written.offset() + 1);
      });
    }
  }

  private static String answer(HttpExchange exchange) throws IOException {
    String[] path = exchange.getRequestURI().getPath().split("/");
    String topic = path[1];
    var transaction = OPEN.get(topic);
    switch (path[2]) {
      case "begin" -> {
        var properties = new Properties();
        properties.load(exchange.getRequestBody());
        OPEN.put(topic, begin(topic, properties));
      }
      case "send" -> send(topic, transaction, ByteBuffer.wrap(exchange.getRequestBody().readAllBytes()));
      case "flush" -> {
        transaction.producer.flush();
        return transaction.ends.toString();
      }
      case "commit" -> {
        try (var producer = OPEN.remove(topic).producer) {
          producer.commitTransaction();
        }
      }
      default -> throw new IllegalArgumentException("No step is named " + path[2]);
    }
    return "null";
  }

  private static void reply(HttpExchange exchange, int status, String text) throws IOException {
    byte[] body = text.getBytes(StandardCharsets.UTF_8);
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  public static void main(String[] args) throws IOException {
    var address = new InetSocketAddress(InetAddress.getByName(args[0]), Integer.parseInt(args[1]));
    var server = HttpServer.create(address, 0);
    server.createContext("/", exchange -> {
      try {
        reply(exchange, 200, answer(exchange));
      } catch (RuntimeException error) {
        reply(exchange, 500, error + ", caused by " + error.getCause());
      }
    });
    server.start();
  }
}
