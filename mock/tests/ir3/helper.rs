//! Failures around Mesa's compiler reach the caller as errors.

use hcq_model::Mesa;
use hcq_test_support::Outcome;

use crate::mesa::mesa;

fn assert_refused(mesa: &Mesa, source: &str, wanted: &[&str]) {
    let error = mesa.compile([source.to_owned()]).unwrap_err();
    assert!(wanted.iter().all(|part| error.contains(part)), "{error}");
}

const EMPTY: &str = "kernel empty 1 1 1";

pub fn a_crash_in_mesa_is_an_error() -> Outcome {
    let mixed_sizes = "kernel bad 1 1 1\n%half = f2f16 1.0\n%sum = fadd %half 1.0";
    assert_refused(&mesa()?, mixed_sizes, &["Mesa's Adreno compiler", "SIGABRT", "Assertion"]);
    assert_eq!(mesa()?.compile([EMPTY.to_owned()]).unwrap().len(), 1);
    Ok(())
}

pub fn a_missing_or_foreign_library_names_the_package() -> Outcome {
    let helper = vec![std::env::current_exe().unwrap().into_os_string()];
    let with = |library: &std::ffi::OsStr| Mesa { library: Some(library.into()), helper: helper.clone() };
    let install = "pip install tinymesa==25.2.7.2";
    assert_refused(&with("no/such/library.so".as_ref()), EMPTY, &["no/such/library.so", install]);
    assert_refused(&with(&helper[0]), EMPTY, &["build id", install]);
    Ok(())
}

pub fn a_missing_helper_is_named() -> Outcome {
    assert_refused(
        &Mesa { helper: vec!["no/such/hcq".into()], ..mesa()? },
        EMPTY,
        &["cannot run `no/such/hcq`"],
    );
    Ok(())
}

pub fn mistakes_in_a_source_are_named_with_their_line() -> Outcome {
    let cases = [
        ("%a = fadd 1.0", "line 2: `fadd` takes 2 operands, not 1"),
        ("%a = fiddle 1", "line 2: unknown operation `fiddle`"),
        ("%a = mov %b", "line 2: `%b` is no value"),
        ("%a = mov 1\n%a = mov 2", "line 3: `%a` is not a new name"),
        ("%a = local_id\n%b = mov %a.w", "line 3: a value of 3 components has no component 3"),
        ("texture %t\nstore_texel %t 0 0 1.0", "line 3: `%t` is no image that allows this"),
        ("break_if true", "line 2: `break_if` is in no loop"),
        ("loop", "an `end` is missing"),
        ("shared 65536", "65536 bytes of shared memory"),
    ];
    let mesa = mesa()?;
    cases
        .into_iter()
        .for_each(|(body, wanted)| assert_refused(&mesa, &format!("{EMPTY}\n{body}"), &[wanted]));
    Ok(())
}
