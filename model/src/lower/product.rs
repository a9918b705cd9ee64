//! Matrix products and Einsum.

use std::collections::BTreeMap;

use super::call::{Call, Lower, Lowered, require};
use crate::graph::{Tensor, Tiling, count};

pub const OPERATORS: &[(&str, Lower)] = &[("MatMul", matmul), ("Gemm", gemm), ("Einsum", einsum)];

fn matmul<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (a, b) = (call.ranked(0, 1)?, call.ranked(1, 1)?);
    let (left, right) = (a.shape(), b.shape());
    let (rows, depth) = left.split_at(left.len() - 1);
    if right.len() <= 2 {
        // One matrix on the right serves the whole batch, whose rows then share tiles.
        let product = a.reshape(&[count(rows), depth[0]]).matmul(b.reshape(&[right[0], count(&right[1..])]));
        return Ok(product.reshape(&[rows, &right[1..]].concat()));
    }
    if !rows.is_empty() {
        return Ok(a.matmul(b));
    }
    Ok(a.along(1, 2).matmul(b).at(right.len() - 2, 0))
}

fn gemm<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let matrix = |number, turn| {
        let matrix = call.input(number)?;
        require!(matrix.rank() == 2, "its input {number} is {matrix}, which is no matrix");
        Lowered::Ok(if call.flag(turn) { matrix.permute(&[1, 0]) } else { matrix })
    };
    let scaled =
        |x: Tensor<'g>, name| Some(call.float(name, 1.0)).filter(|&by| by != 1.0).map_or(x, |by| x * by);
    let product = scaled(matrix(0, "transA")?.matmul(matrix(1, "transB")?), "alpha");
    let bias = call.optional(2).filter(|_| call.float("beta", 1.0) != 0.0);
    Ok(bias.map_or(product, |bias| product + scaled(bias, "beta").broadcast(&product.shape())))
}

/// A letter, or a number below [`FIRST_LETTER`] for an axis under the dots, counted from their end.
type Label = u8;
const FIRST_LETTER: Label = b'A';

fn labels(term: &str, dotted: impl FnOnce(usize) -> usize) -> Lowered<Vec<Label>> {
    let (front, back) = term.split_once("...").unwrap_or((term, ""));
    require!(
        front.bytes().chain(back.bytes()).all(|byte| byte.is_ascii_alphabetic()),
        "it cannot read {term:?}"
    );
    let hidden = if term.contains("...") { dotted(front.len() + back.len()) } else { 0 };
    Ok(front.bytes().chain((0..hidden as Label).rev()).chain(back.bytes()).collect())
}

fn einsum<'g>(call: &Call<'g>) -> Lowered<Tensor<'g>> {
    let (equation, inputs) = (call.text("equation", "").replace(' ', ""), call.all()?);
    let (sources, target) =
        equation.split_once("->").map_or((&*equation, None), |(from, to)| (from, Some(to)));
    require!(sources.split(',').count() == inputs.len(), "{equation:?} is not for {} input(s)", inputs.len());
    let (mut terms, mut lengths, mut uses) = (Vec::new(), BTreeMap::new(), BTreeMap::<_, usize>::new());
    for (term, input) in sources.split(',').zip(inputs) {
        let labels = labels(term, |letters| input.rank().saturating_sub(letters))?;
        require!(labels.len() == input.rank(), "{term:?} does not describe {input}");
        for (&label, length) in labels.iter().zip(input.shape()) {
            let known = lengths.entry(label).or_insert(1);
            *known = if *known == 1 { length } else { *known };
            *uses.entry(label).or_default() += 1;
        }
        terms.push((input, labels));
    }
    let once = uses.iter().filter(|&(&label, &uses)| label >= FIRST_LETTER && uses == 1);
    let implied: String = "...".chars().chain(once.map(|(&label, _)| char::from(label))).collect();
    let output = labels(target.unwrap_or(&implied), |_| lengths.range(..FIRST_LETTER).count())?;
    let valid = |(at, label): (usize, &Label)| lengths.contains_key(label) && !output[..at].contains(label);
    require!(
        output.iter().enumerate().all(valid),
        "the output of {equation:?} is not made of its inputs' axes"
    );

    let mut result = terms.remove(0);
    for (_, labels) in terms.first().into_iter().chain([&result]) {
        labels.iter().for_each(|label| *uses.entry(*label).or_default() -= 1);
    }
    for at in 0..terms.len().max(1) {
        // Axes that later inputs need are kept until then.
        let present = |label: &Label| {
            result.1.contains(label) || terms.get(at).is_none_or(|term| term.1.contains(label))
        };
        let later = uses
            .iter()
            .filter(|&(label, &left)| left > 0 && !output.contains(label))
            .map(|(&label, _)| label);
        let kept: Vec<_> = output.iter().copied().chain(later).filter(present).collect();
        result = (multiply(&result, terms.get(at), &kept, &lengths), kept);
        terms
            .get(at + 1)
            .iter()
            .flat_map(|term| &term.1)
            .for_each(|label| *uses.entry(*label).or_default() -= 1);
    }
    Ok(result.0)
}

type Term<'g> = (Tensor<'g>, Vec<Label>);

/// Multiplies one or two terms, and sums over the axes that are not kept.
fn multiply<'g>(
    a: &Term<'g>,
    b: Option<&Term<'g>>,
    kept: &[Label],
    lengths: &BTreeMap<Label, usize>,
) -> Tensor<'g> {
    let mut all = kept.to_vec();
    for label in a.1.iter().chain(b.iter().flat_map(|b| &b.1)) {
        all.extend((!all.contains(label)).then_some(label));
    }
    let shape: Vec<_> = all.iter().map(|label| lengths[label]).collect();
    let spread = |(tensor, labels): &Term<'g>| {
        tensor.place(
            &shape,
            &Vec::from_iter(labels.iter().filter_map(|label| all.iter().position(|own| own == label))),
        )
    };
    if let (Some(b), Some(last)) = (b, kept.last()) {
        let owner = if b.1.contains(last) { b } else { a };
        let rows = kept.iter().rposition(|label| !owner.1.contains(label));
        return spread(a).contract(spread(b), kept.len(), Tiling { rows, columns: kept.len() - 1 });
    }
    let terms = b.map_or(spread(a), |b| spread(a) * spread(b));
    terms.sum(&Vec::from_iter(kept.len()..all.len())).reshape(&shape[..kept.len()])
}
