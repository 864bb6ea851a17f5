import java.io.File;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;

/** Takes pairs of a schema's file and a message in hexadecimal; prints each record as JSON. */
public class Decode {
  public static void main(String[] arguments) throws Exception {
    for (int i = 0; i < arguments.length; i += 2) {
      Schema schema = new Schema.Parser().parse(new File(arguments[i]));
      byte[] value = HexFormat.of().parseHex(arguments[i + 1]);
      var decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null);
      System.out.println(new GenericDatumReader<>(schema).read(null, decoder));
    }
  }
}
