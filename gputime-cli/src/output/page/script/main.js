// Fills the places that the document left for the script.

const { lists, flames } = JSON.parse(document.getElementById('data').textContent);
for (const holder of document.querySelectorAll('.flames')) new FlameGraph(holder, flames, lists);
for (const holder of document.querySelectorAll('.table')) {
  new Table(holder, lists.slice(Number(holder.dataset.start), Number(holder.dataset.end)));
}
