//! The order in which a graph's nodes can be computed.

use std::collections::HashMap;

use super::proto::{Graph, Node};
use crate::Result;

/// The nodes of a graph and of the graphs inside them.
pub fn all_nodes(graph: &Graph) -> Vec<&Node> {
    graph.node.iter().flat_map(|node| [node].into_iter().chain(subgraphs(node).flat_map(all_nodes))).collect()
}

fn subgraphs(node: &Node) -> impl Iterator<Item = &Graph> {
    node.attribute.iter().filter_map(|attribute| attribute.g.as_deref())
}

/// The names that a node reads, also from within its graphs.
fn reads(node: &Node) -> Vec<&String> {
    let inner = subgraphs(node).flat_map(|graph| {
        graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| &output.name))
    });
    node.input.iter().chain(inner).collect()
}

/// The nodes that the outputs depend on, each after those that it reads, and otherwise as in the file.
pub fn order(graph: &Graph) -> Result<Vec<&Node>> {
    let mut producers = HashMap::new();
    for (number, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name, number).is_some() {
                return Err(node.error(format!("its output {name:?} is made twice")));
            }
        }
    }
    let sources = |node| reads(node).into_iter().filter_map(|name| producers.get(name).copied()).collect();
    let sources: Vec<Vec<usize>> = graph.node.iter().map(sources).collect();
    let cycle = |number: usize| graph.node[number].error("it is part of a cycle");
    let outputs = graph.output.iter().filter_map(|output| producers.get(&output.name).copied());
    let mut needed = depth_first(&sources, outputs).map_err(cycle)?;
    needed.sort_unstable();
    Ok(depth_first(&sources, needed).map_err(cycle)?.into_iter().map(|number| &graph.node[number]).collect())
}

/// All that `roots` reach, sources first, or else a node on a cycle.
fn depth_first(sources: &[Vec<usize>], roots: impl IntoIterator<Item = usize>) -> Result<Vec<usize>, usize> {
    let (mut entered, mut left) = (vec![false; sources.len()], vec![false; sources.len()]);
    let mut order = Vec::new();
    for root in roots {
        let mut stack = vec![(root, false)];
        while let Some((number, leaving)) = stack.pop() {
            if leaving {
                left[number] = true;
                order.push(number);
            } else if !entered[number] {
                entered[number] = true;
                stack.push((number, true));
                stack.extend(sources[number].iter().map(|&source| (source, false)));
            } else if !left[number] {
                return Err(number);
            }
        }
    }
    Ok(order)
}
