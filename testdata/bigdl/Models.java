// Drives BigDL itself. The models in this folder were made with bigdl-dllib-spark3 2.4.0, bigdl-core 2.3.0 and
// pyspark 3.1.3, whose jars go on the class path:
//   java -cp JARS Models.java make FOLDER
// "run MODEL[,WEIGHTS]..." prints what each model makes of one fixed input.
import com.intel.analytics.bigdl.dllib.nn.DynamicContainer;
import com.intel.analytics.bigdl.dllib.nn.Linear;
import com.intel.analytics.bigdl.dllib.nn.abstractnn.AbstractModule;
import com.intel.analytics.bigdl.dllib.tensor.Tensor;
import com.intel.analytics.bigdl.dllib.utils.Node;
import com.intel.analytics.bigdl.dllib.utils.python.api.JTensor;
import com.intel.analytics.bigdl.dllib.utils.python.api.PythonBigDL;
import java.util.Arrays;
import java.util.List;

@SuppressWarnings({"rawtypes", "unchecked"})
public class Models {
  static final PythonBigDL BIGDL = PythonBigDL.ofFloat();

  static JTensor counting(float start, int... shape) {
    float[] values = new float[Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    for (int index = 0; index < values.length; index++) values[index] = start + index;
    return new JTensor(values, shape, "float", null);
  }

  static AbstractModule linear(String name, int inputs, int outputs, float start) {
    JTensor weight = counting(start, outputs, inputs);
    JTensor bias = counting(-start, outputs);
    return BIGDL.createLinear(inputs, outputs, true, null, null, weight, bias, null, null).setName(name);
  }

  static DynamicContainer sequence() {
    return (DynamicContainer) BIGDL.createSequential();
  }

  /** All parameters in one flat storage, as after training. */
  static AbstractModule sequential() {
    DynamicContainer model = sequence().add(linear("fc", 2, 3, 1)).add(linear("mix", 3, 3, 10));
    model.add(BIGDL.createBatchNormalization(3, 1e-5, 0.1, true, counting(1, 3), counting(0, 3), null, null)
        .setName("norm"));
    model.getParameters();
    return model.setName("net");
  }

  static AbstractModule graph() {
    Node input = BIGDL.createInput();
    ((AbstractModule) input.element()).setName("in");
    Node left = BIGDL.createNode(linear("left", 2, 3, 1), List.of(input));
    Node right = BIGDL.createNode(linear("right", 2, 3, 20), List.of(input));
    Node sum = BIGDL.createNode(BIGDL.createCAddTable(false).setName("sum"), List.of(left, right));
    return BIGDL.createModel(List.of(input), List.of(sum)).setName("net");
  }

  /** Modules that sit in attributes. */
  static AbstractModule recurrent() {
    DynamicContainer cell = BIGDL.createRecurrent().add(BIGDL.createLSTM(2, 2, 0, null, null, null, null, null));
    AbstractModule steps = BIGDL.createTimeDistributed((Linear) linear("fc", 2, 1, 1));
    return sequence().add(BIGDL.createUnsqueeze(List.of(2), Integer.MIN_VALUE))
        .add(cell).add(steps.setName("steps")).setName("net");
  }

  public static void main(String[] arguments) {
    if (arguments[0].equals("make")) {
      String folder = arguments[1] + "/";
      BIGDL.saveBigDLModule(sequential(), folder + "sequential.bigdl", null, true);
      BIGDL.saveBigDLModule(sequential(), folder + "separate.bigdl", folder + "separate.bin", true);
      BIGDL.saveBigDLModule(graph(), folder + "graph.bigdl", null, true);
      BIGDL.saveBigDLModule(recurrent(), folder + "recurrent.bigdl", null, true);
      BIGDL.saveBigDLModule(BIGDL.quantize(graph()), folder + "quantized.bigdl", null, true);
      return;
    }
    for (String paths : Arrays.copyOfRange(arguments, 1, arguments.length)) {
      String[] files = paths.split(",");
      AbstractModule model = BIGDL.loadBigDLModule(files[0], files.length > 1 ? files[1] : null).evaluate();
      Tensor output = (Tensor) model.forward(BIGDL.toTensor(counting(1, 2, 2)));
      System.out.println("output " + Arrays.toString(BIGDL.toJTensor(output).storage()));
    }
  }
}
