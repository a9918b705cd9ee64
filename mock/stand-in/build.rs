//! Lets this library's functions win over those of a second libusb.
//!
//! Where the system has no libusb, rusb builds its own, and a workspace build links that into every user of `hcq-usb`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--allow-multiple-definition");
    }
}
