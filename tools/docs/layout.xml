<doxygenlayout version="1.0">
  <navindex>
    <tab type="mainpage" visible="yes" title="Home"/>
    <tab type="pages" visible="yes" title="Manual" intro="Start with the tutorial."/>
    <tab type="modules" visible="yes" title="API by header" intro="Every public signature and option."/>
    <tab type="classlist" visible="yes" title="Classes" intro="By namespace."/>
    <tab type="namespacemembers" visible="yes" title="Functions A to Z" intro=" "/>
  </navindex>
</doxygenlayout>
