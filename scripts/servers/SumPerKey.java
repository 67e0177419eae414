import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/**
 * The Kafka Streams application that the benchmark races: it sums the field `n` of JSON events by their key.
 * It runs one job after another, so that the JVM stays warm. A PUT of properties starts one, and a DELETE ends it.
 */
public class SumPerKey {
  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Event {
    public long n;
  }

  private static final ObjectReader EVENTS = new ObjectMapper().readerFor(Event.class);
  private static KafkaStreams job;

  private static long amountOf(byte[] json) {
    try {
      return EVENTS.<Event>readValue(json).n;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static Topology topology(String from, String to) {
    var builder = new StreamsBuilder();
    builder.stream(from, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .mapValues(SumPerKey::amountOf)
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Long()))
        .reduce(Long::sum)
        .toStream()
        // The benchmark's keys need no escaping.
        .mapValues((key, sum) -> "{\"_id\":\"" + key + "\",\"n\":" + sum + "}")
        .to(to, Produced.with(Serdes.String(), Serdes.String()));
    return builder.build();
  }

  public static void main(String[] args) throws IOException {
    var address = new InetSocketAddress(InetAddress.getByName(args[0]), Integer.parseInt(args[1]));
    var server = HttpServer.create(address, 0);
    server.createContext("/", exchange -> {
      try (exchange) {
        switch (exchange.getRequestMethod()) {
          case "PUT" -> {
            var properties = new Properties();
            properties.load(exchange.getRequestBody());
            var topology = topology((String) properties.remove("from"), (String) properties.remove("to"));
            job = new KafkaStreams(topology, properties);
            job.start();
          }
          case "DELETE" -> {
            job.close();
            job.cleanUp();
          }
          default -> {}
        }
        exchange.sendResponseHeaders(204, -1);
      } catch (RuntimeException error) {
        error.printStackTrace();
      }
    });
    server.start();
  }
}
