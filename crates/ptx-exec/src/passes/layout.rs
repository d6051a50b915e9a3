//! Lays out basic blocks and functions so that divergent threads reconverge as early as possible.

use super::{iter_successors, list_predecessors};
use crate::ir::{LoweredFunction, Statement};

/// Returns the nodes that are reachable from `roots`, in depth-first postorder.
fn compute_postorder(
    node_count: usize,
    roots: &[usize],
    get_successors: impl Fn(usize) -> Vec<usize>,
) -> Vec<usize> {
    let (mut is_visited, mut order) = (vec![false; node_count], Vec::new());
    let mut stack = vec![(None, roots.to_vec())];
    while let Some((node, remaining_children)) = stack.last_mut() {
        match remaining_children.pop() {
            Some(child) if std::mem::replace(&mut is_visited[child], true) => {}
            Some(child) => stack.push((Some(child), get_successors(child))),
            None => {
                order.extend(*node);
                stack.pop();
            }
        }
    }
    order
}

/// Reorders `blocks` as listed in `order`, removes the unlisted blocks, and updates the branch targets.
fn reorder_blocks(blocks: &mut Vec<Vec<Statement>>, order: &[usize]) {
    let mut new_indices = vec![0; blocks.len()];
    order.iter().zip(0..).for_each(|(block, index)| new_indices[*block] = index);
    *blocks = order.iter().map(|block| std::mem::take(&mut blocks[*block])).collect();
    let targets =
        blocks.iter_mut().filter_map(|block| block.last_mut()).flat_map(|statement| &mut statement.targets);
    targets.for_each(|target| *target = new_indices[*target as usize]);
}

/// Removes unreachable blocks, sorts the others in reverse postorder, and makes each loop contiguous.
pub fn order_blocks(blocks: &mut Vec<Vec<Statement>>) {
    let mut order = compute_postorder(blocks.len(), &[0], |block| iter_successors(&blocks[block]).collect());
    order.reverse();
    reorder_blocks(blocks, &order);

    // The sort key of a block is the headers of its enclosing loops, outermost first, followed by its own
    // index.
    let predecessors = list_predecessors(blocks);
    let mut keys = vec![Vec::new(); blocks.len()];
    for header in 0..blocks.len() {
        let mut worklist = predecessors[header].clone();
        while let Some(block) = worklist.pop() {
            if block > header && keys[block].last() != Some(&header) {
                keys[block].push(header);
                worklist.extend(&predecessors[block]);
            }
        }
        keys[header].push(header);
    }
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|block| &keys[*block]);
    reorder_blocks(blocks, &order);
}

/// Returns the function indices with callees before their callers, and whether each function is recursive.
pub fn order_functions(bodies: &[LoweredFunction]) -> (Vec<usize>, Vec<bool>) {
    let list_reachable =
        |roots: &[usize]| compute_postorder(bodies.len(), roots, |index| bodies[index].callees.clone());
    let is_recursive =
        bodies.iter().enumerate().map(|(index, body)| list_reachable(&body.callees).contains(&index));
    (list_reachable(&[0]), is_recursive.collect())
}
