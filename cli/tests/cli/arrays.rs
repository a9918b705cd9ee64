//! Arrays that numpy wrote go in, and numpy reads those that come out.

use hcq_test_support::{Outcome, Trial, trials};

use crate::shell::{Shell, attached};

pub fn trials() -> Vec<Trial> {
    trials![arrays_come_as_numpy_saves_them, unfit_arrays_are_named, states_can_be_given]
}

const RUN: &str = "run m.onnx --device webgpu --outputs out.npz --inputs";
const MODEL: &str = r#"
save_model("m.onnx", """(float[N, 3, 2] x, uint8[2] small, float16 scalar) => (float[N, 3, 2] y, uint8[2] same, float16 half, bool[N, 3, 2] nan)
    { y = Neg(x)  same = Identity(small)  half = Neg(scalar)  nan = IsNaN(x) }""")
x = np.arange(24, dtype="f4").reshape(4, 3, 2)
clean = dict(x=x, small=np.array([0, 255], "u1"), scalar=np.float16(1.5))
"#;

fn arrays_come_as_numpy_saves_them() -> Outcome {
    let shell = Shell::new();
    shell.python(&format!(
        r#"{MODEL}
np.savez("clean.npz", **clean)
np.savez_compressed("packed.npz", **clean)
np.savez("fortran.npz", **clean | dict(x=np.asfortranarray(x).astype(">f4")))
np.savez("floats.npz", x=np.asfortranarray(x, "f8"), small=[0.0, 255.0], scalar=1.5)
np.savez("integers.npz", x=x.astype("i8"), small=[0, 255], scalar=1.5)"#
    ))?;
    attached("webgpu")?;
    for name in ["clean", "packed", "fortran", "floats", "integers"] {
        shell.succeeds(&format!("{RUN} {name}.npz"));
        shell.python(&format!(
            r#"{MODEL}
out = np.load("out.npz")
assert list(out) == ["y", "same", "half", "nan"]
for got, wanted in zip(out.values(), [-x, clean["small"], np.float16(-1.5), np.isnan(x)]):
    np.testing.assert_array_equal(got, wanted, strict=True)"#
        ))?;
    }
    Ok(())
}

fn unfit_arrays_are_named() -> Outcome {
    let shell = Shell::new();
    let faults = [
        ("small=[0, 256]", "cannot hold 256.0 at 1"),
        ("small=[0.5, 1]", "cannot hold 0.5 at 0"),
        ("scalar=1e6", "cannot hold 1000000.0"),
        ("scalar=2049", "cannot hold 2049.0"),
        ("x=x.astype('u1')", "input \"x\" is float32[4, 3, 2], but is given uint8[4, 3, 2]"),
        ("x=x[0]", "cannot have the shape [3, 2]"),
        ("x=x.astype('c8')", "array \"x\": its type '<c8'"),
        ("x=np.array([{}])", "array \"x\": its type '|O'"),
        ("smal=[1, 2]", "there is no input \"smal\""),
    ];
    let save = |(index, (fault, _))| format!("np.savez('{index}.npz', **clean | dict({fault}))\n");
    shell.python(&(MODEL.to_owned() + &String::from_iter(faults.into_iter().enumerate().map(save))))?;
    attached("webgpu")?;
    for (index, (_, words)) in faults.iter().enumerate() {
        shell.fails(&format!("{RUN} {index}.npz"), words);
    }
    assert!(!shell.path("out.npz").exists());
    Ok(())
}

fn states_can_be_given() -> Outcome {
    let shell = Shell::new();
    shell.python(
        r#"
save_model("m.onnx", "(float[2] x, float[2] sum) => (float[2] next_sum) { next_sum = Add(x, sum) }")
np.savez("fresh.npz", x=[1, 2])
np.savez("given.npz", x=[1, 2], sum=[10, 20])
np.savez("after.npz", next_sum=[11, 22])"#,
    )?;
    attached("webgpu")?;
    for (inputs, expected) in [("fresh", "[1, 2]"), ("given", "[11, 22]")] {
        shell.succeeds(&format!("{RUN} {inputs}.npz"));
        shell.python(&format!("assert np.load('out.npz')['next_sum'].tolist() == {expected}"))?;
    }
    shell.succeeds("compile m.onnx --target webgpu --sample given.npz after.npz -o m.hcq");
    assert_eq!(shell.json("verify m.hcq --device webgpu")["outputs"][0]["name"], "next_sum");
    Ok(())
}
