// Parquet to result with GraphX. Prints the seconds of each job, and writes the answers.
import org.apache.spark.graphx._
import org.apache.spark.graphx.lib._

val Array(input, output, repeats) = sc.getConf.get("spark.benchmark").split(",")

def timed[T](work: => T): (Double, T) = {
  val started = System.nanoTime
  val result = work
  ((System.nanoTime - started) / 1e9, result)
}

def load(): Graph[Int, Int] = {
  val rows = spark.read.parquet(input).select("src", "dst").queryExecution.toRdd
  val graph = Graph.fromEdges(rows.map(r => Edge(r.getLong(0), r.getLong(1), 1)), 0).cache()
  graph.numEdges
  graph.numVertices
  graph
}

for (repeat <- 1 to repeats.toInt; name <- Seq("pagerank", "components")) {
  val (loading, graph) = timed(load())
  val (computing, answer) = timed {
    val result =
      if (name == "pagerank") PageRank.run(graph, 20).vertices
      else ConnectedComponents.run(graph).vertices.mapValues(_.toDouble)
    result.cache().count()
    result
  }
  println(s"timing $name $loading $computing")
  answer.toDF("id", "value").write.mode("overwrite").parquet(s"$output/$name")
  sc.getPersistentRDDs.values.foreach(_.unpersist(true))
}
System.exit(0)
