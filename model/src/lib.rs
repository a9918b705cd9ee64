//! Compile ONNX models to hcq recordings, and run them.
